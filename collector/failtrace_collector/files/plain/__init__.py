"""Plain logs and lists of chat messages, in which one entry is one step."""
