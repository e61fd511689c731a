"""Reaches a store from any process: a DuckDB file, its owner, PostgreSQL or a collector."""
