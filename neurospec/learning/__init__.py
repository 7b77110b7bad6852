"""Learning and analysis of dictionaries."""
