"""What the summaries and figures of all results share."""
