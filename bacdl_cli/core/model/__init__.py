"""From a dataset to a fitted model, and from that to new samples."""
