"""The one file format of all results."""
