"""Linear operators, applied by their structure."""
