"""Tells someone when a new pattern of failure appears."""
