"""The papers' figures and claims."""
