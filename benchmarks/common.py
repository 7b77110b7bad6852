"""What the benchmarks share: the public data and baselines beside the checkout, and a stopwatch."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"


def van_hateren() -> list[Path]:
    """The scenes. This also makes the reference implementations importable."""
    scenes = sorted((SHARED / "data" / "vanhateren").glob("*.iml"))
    if not scenes:
        sys.exit("This benchmark needs the public data and baselines in ../shared, which are not part of the project.")
    sys.path.insert(0, str(SHARED / "reference"))
    return scenes


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header)):
        print("| " + " | ".join(row) + " |")
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
    print()
