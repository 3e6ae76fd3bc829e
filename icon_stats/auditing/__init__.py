"""The audit: its verdicts, and the report that joins the features."""
