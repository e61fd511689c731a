"""One reader for each tracing convention. A reader says what a single span means; assembly does the rest."""
