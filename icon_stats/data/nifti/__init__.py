"""NIfTI images as rows on one grid."""
