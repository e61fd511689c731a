"""A language model as judge, on an OpenAI-compatible server or a local command."""
