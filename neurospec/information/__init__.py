"""Information measures of any table of samples."""
