"""Checks of arguments and data. No other package validates data."""
