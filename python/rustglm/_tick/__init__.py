"""What tick's classes share."""
