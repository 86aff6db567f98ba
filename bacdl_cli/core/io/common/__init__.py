"""What all readers share: the flags, names, IDs, classes and masks, and the builder of a dataset."""
