"""Tables that describe the samples of an input: labels, annotations, batches and masks."""
