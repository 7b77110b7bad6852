"""The scipy backend."""
