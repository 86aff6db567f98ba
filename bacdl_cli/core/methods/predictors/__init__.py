"""What labels new samples. Fitting imports these modules, never the reverse."""
