"""ΔT of a model's node or chain: the total correlation that it removes."""
