"""A scoreboard: classic phenomena, and errors against public data, for any specs."""
