"""From files to a dataset, and back."""
