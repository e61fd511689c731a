"""Formats in which a framework or benchmark saves the messages of a run."""
