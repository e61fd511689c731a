"""The web page: static files, and the few routes that only they use. Those routes are no public API."""
