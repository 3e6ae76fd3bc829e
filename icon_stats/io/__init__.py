"""Files in and out: tables, NIfTI images and the Arrow store. Internal."""
