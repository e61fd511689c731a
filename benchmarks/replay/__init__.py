"""How often replay proves the right step, and what it costs."""
