"""Predictions, read against the outcome, and their metrics."""
