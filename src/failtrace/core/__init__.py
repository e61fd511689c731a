"""The types that every part shares, and the protocols where the parts meet."""
