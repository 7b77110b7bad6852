"""Spec files: reading, merging and validation."""
