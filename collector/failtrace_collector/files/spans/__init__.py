"""Formats that hold a tree of spans. They are assembled as live traces are."""
