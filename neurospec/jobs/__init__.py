"""Long work: checkpoints, the fingerprints that key them, and clusters."""
