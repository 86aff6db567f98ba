"""Array files, and the inference of their layout."""
