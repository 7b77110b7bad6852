"""Statistics of a run, gathered block by block."""

from collections import defaultdict
from typing import Any

import numpy as np

from neurospec.simulation.result import Result
from neurospec.simulation.statistics import statistics_of
from neurospec.solvers.solution import Route


class Summary:
    def __init__(self) -> None:
        self.count = 0
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._blocks: dict[str, list[tuple[float, ...]]] = defaultdict(list)
        self._reports: dict[str, list[Any]] = defaultdict(list)

    def add(self, block: Result) -> None:
        self.count += block.finished
        for name, values in block.arrays.items():
            if not block.finished and not block.is_timed(name):
                continue
            self._shapes[name] = block.whole_shape(name)
            self._blocks[name].append((values.size, *statistics_of(values).values()))
        for node, report in block.reports.items() if block.finished else ():
            self._reports[node].append(report)

    def fields(self) -> dict[str, dict[str, Any]]:
        found = {}
        for name, blocks in self._blocks.items():
            counts, means, sds, lows, highs = np.array(blocks).T
            mean = np.average(means, weights=counts)
            sd = np.sqrt(np.average(sds**2 + (means - mean) ** 2, weights=counts))
            shape = (self.count, *self._shapes[name])
            found[name] = {"shape": shape, "mean": mean, "sd": sd, "min": lows.min(), "max": highs.max()}
        return found

    def convergence(self) -> dict[str, dict[str, Any]]:
        found = {}
        for node, reports in self._reports.items():
            residual, steps, route = (
                np.concatenate([r[key].ravel() for r in reports]) for key in ("residual", "steps", "route")
            )
            routes = {kind.name.lower(): int((route == kind).sum()) for kind in Route if (route == kind).any()}
            found[node] = {
                "max_residual": residual.max(),
                "mean_steps": steps.mean(),
                "max_steps": steps.max(),
                "routes": routes,
            }
        return found
