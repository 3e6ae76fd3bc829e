"""Frozen, labelled results and their file format. Internal."""
