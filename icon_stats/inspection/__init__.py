"""How a table will be read, before anything is fitted."""
