"""The steps that public functions share, which join a design to a numerical method."""
