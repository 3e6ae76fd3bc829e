"""The validation tests. Internal."""
