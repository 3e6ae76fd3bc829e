"""Results for people: summaries, figures and HTML. Internal."""
