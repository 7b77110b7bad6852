"""The shipped specs, installed as neurospec.specs."""
