"""What a fit is: its options, data, penalty and grid, and the `Problem` protocol."""
