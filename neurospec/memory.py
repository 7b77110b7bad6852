"""Refusing work that would not fit in memory, before it starts."""

from collections.abc import Mapping

from neurospec.errors import InputError

ALWAYS_FITS = 2**28


def require_memory(sizes: Mapping[str, int], advice: str) -> None:
    """Refuse work whose named arrays, with these sizes in bytes, would not fit."""
    if sum(sizes.values()) > ALWAYS_FITS:
        import psutil

        free = psutil.virtual_memory().available
        if sum(sizes.values()) > 0.9 * free:
            listed = ", ".join(f"{name} {size / 1e9:,.1f} GB" for name, size in sizes.items())
            raise InputError(f"This would not fit in the {free / 1e9:.1f} GB of free memory: {listed}. {advice}")
