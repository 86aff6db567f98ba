"""What earlier releases stored, read as today's. Only the loaders import this package."""
