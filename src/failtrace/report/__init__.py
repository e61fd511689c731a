"""What keeps failing: patterns of blame, and whether they changed. docs/report.md explains the methods."""
