"""Decoders: each describes the arrays in one kind of file."""
