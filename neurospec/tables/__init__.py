"""Tables of samples and lists of scores, as users save them."""
