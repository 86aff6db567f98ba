"""What a dataset is: views, masks, checks and digests."""
