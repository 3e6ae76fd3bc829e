"""What no concept names, and where the named ones lie."""
