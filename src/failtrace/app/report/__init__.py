"""A report as a file: Markdown, CSV or HTML."""
