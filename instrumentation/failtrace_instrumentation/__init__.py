"""Turns what an agent program does into spans, without changing what it does."""
