"""Receives and stores spans, assembles them into runs, and serves both."""
