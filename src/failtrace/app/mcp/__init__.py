"""An MCP server through which a coding assistant investigates failed runs."""
