"""What the `openai` and `anthropic` packages share: one kind of HTTP client, and three wire formats."""
