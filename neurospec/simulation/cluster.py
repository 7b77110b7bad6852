"""A simulation whose blocks run on a Dask cluster."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurospec.engine.backend import Backend
from neurospec.engine.plan import Plan
from neurospec.jobs.scheduler import spread
from neurospec.operators.arrays import Arrays
from neurospec.operators.spaces import Space
from neurospec.simulation.feed import Block, Feed
from neurospec.simulation.result import Result
from neurospec.simulation.run import Run
from neurospec.solvers.settings import Settings


@dataclass(frozen=True)
class ClusterRun(Run):
    """A run whose stimuli are read here and simulated on workers, which therefore need none of the files."""

    model: Any
    scheduler: Any

    def __iter__(self) -> Iterator[Result]:
        plan, start = self.plan, 0
        settings = replace(self.settings, threads=self.settings.threads or 1)  # each of a worker's threads has a block
        recipe = self.feed.spaces, plan.keep, plan.backend, plan.arrays, plan.times
        respond = _Responder(self.model, *recipe, settings, self.seed, self.trials, len(self))
        size = self._block_size
        numbered = ((number * size, block) for number, block in enumerate(self.feed.blocks(size)))
        for result in spread(respond, numbered, self.scheduler):
            origin = {key: values[start : start + result.count] for key, values in self.feed.origin.items()}
            start += result.count
            yield replace(result, describe=self.describe, origin=origin, time_unit=self.time_unit)

    def result(self) -> Result:
        whole, start = self._allocated(0, len(self)), 0
        for block in self:
            rows = slice(start, start := start + block.count)
            for name, values in block.arrays.items():
                whole.arrays[name][rows] = values
            for node, report in block.reports.items():
                for key, values in report.items():
                    whole.reports[node][key][rows] = values
        return whole


@dataclass(frozen=True)
class _Responder:
    """What a plan is made from, since a compiled one does not pickle."""

    model: Any
    spaces: Mapping[str, Space]
    keep: tuple[str, ...]
    backend: Backend
    arrays: Arrays
    times: np.ndarray | None
    settings: Settings
    seed: int
    trials: int | None
    count: int

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "run"}

    @cached_property
    def run(self) -> Run:
        plan = Plan(self.model.binder, self.spaces, self.keep, self.backend, self.arrays, self.times)
        return Run(
            plan, Feed(self.spaces, self.count, lambda size: iter(())), self.settings, dict, self.seed, self.trials
        )

    def __call__(self, numbered: tuple[int, Block]) -> Result:
        return self.run.respond(*numbered)
