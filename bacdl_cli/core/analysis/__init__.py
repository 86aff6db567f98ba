"""What can be said about a dataset and its clusters."""
