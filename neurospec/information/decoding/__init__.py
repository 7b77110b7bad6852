"""Information between groups of columns, from how well one group identifies the other in held-out rows."""
