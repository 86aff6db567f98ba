"""A dataset to a file."""
