"""Turns stored traces into runs once they have gone quiet: load, summarise, save."""
