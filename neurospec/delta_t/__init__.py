"""ΔT of a model's node or chain: the total correlation that it removes."""

COUPLED_SAMPLES = 128
