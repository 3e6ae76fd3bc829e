"""Writing a store: a folder of Arrow files that holds layers larger than memory."""
