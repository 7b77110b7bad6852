"""A plan that is run on a movie, a block of frames at a time."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neurospec.engine.chance import Trials, draw
from neurospec.engine.diagnosis import raise_failure
from neurospec.engine.plan import Plan, Stage
from neurospec.operators.arrays import Array
from neurospec.solvers.playback import NO_FRAME, Playback, Stops
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import take
from neurospec.symbolic.noise import draws_beside


class Player:
    """Carries some rows of a run through a movie. It holds their states and the last frame, and nothing earlier.

    Nodes that the movie does not reach run once. Those that it reaches through no dynamics run once a frame.
    """

    def __init__(self, plan: Plan, stills: Mapping[str, Array], rows: Trials, settings: Settings) -> None:
        self.plan, self.rows, self.count, self.settings = plan, rows, len(rows.rows), settings
        self.stills, self.held, self.frames_seen = dict(stills), dict[str, Array](), 0
        self.timed = [stage for stage in plan.stages if stage.is_timed]
        self.read_out = {*plan.keep, *(name for stage in self.timed for name in _input_names(stage))}
        self.playback: Playback | None = None
        with np.errstate(all="ignore"):
            for stage in plan.stages:
                if not stage.is_timed and plan.moving.isdisjoint(stage.outputs):
                    self.stills |= plan.read(stage, stage.inputs(self.stills, rows), None, rows)

    def advance(self, given: Mapping[str, Array], stops: Stops) -> tuple[dict[str, Array], dict[str, Solution]]:
        """As `Plan.run`, at the next stops. `given` has the frames that begin there: (row, frame, channel, unit)."""
        begins, times = stops.frames != NO_FRAME, stops.times[stops.is_kept]
        solutions = {}
        with np.errstate(all="ignore"):
            frames = self._by_frame(given, int(begins.sum())) if begins.any() else self.held
            fields = self.stills | self._showing(frames, (np.cumsum(begins) - 1)[stops.is_kept])
            self.held = {name: frames[name][:, -1:].copy() for name in frames.keys() & self.read_out}
            for stage in self.timed:
                node = stage.bound.node
                if node.drifts:
                    solutions[node.name] = self._followed(stage, frames, stops)
                if len(times):
                    fields |= self._read(stage, fields, solutions.get(node.name), times)
        return {name: fields[name] for name in self.plan.keep if len(times)}, solutions

    def _by_frame(self, given: Mapping[str, Array], length: int) -> dict[str, Array]:
        """With what follows from the frames at once, draws of noise among it."""
        frames, numbers = dict(given), self.frames_seen + np.arange(length)
        self.frames_seen += length
        for stage in self.plan.stages:
            frames |= self._draws(stage, numbers)
            if not self.plan.moving.isdisjoint(stage.outputs):
                frames |= self._read(stage, self.stills | frames, None, numbers)
        return frames

    def _draws(self, stage: Stage, numbers: np.ndarray) -> dict[str, Array]:
        """A draw whose equation follows the movie is made once a frame, and fixed by the frame's number."""
        scope = stage.bound.noisy
        if scope is None:
            return {}
        moving = {name for name, source in scope.node.inputs.items() if source in self.plan.moving}
        names = [name for name in draws_beside(scope.node, moving) if name not in stage.bound.renewed]
        return {
            scope.node.draws[name].stream: field.reshape(self.count, len(numbers), *field.shape[1:])
            for name, field in zip(names, draw(scope, names, self.rows.key, numbers), strict=True)
        }

    def _showing(self, frames: Mapping[str, Array], numbers: np.ndarray) -> dict[str, Array]:
        """These frames of the block. Before its first, the last of the block before still shows."""
        fields = {name: frames[name][:, numbers] for name in frames.keys() & self.read_out}
        for name, values in self.held.items():
            fields[name][:, numbers < 0] = values
        return fields

    def _in_time(self, stage: Stage, fields: Mapping[str, Array], length: int) -> list[Array]:
        """The stage's inputs as (row, time, channel, unit)."""
        inputs = stage.inputs(fields, self.rows)
        for place, name in enumerate(_input_names(stage)):
            inputs[place] = fields.get(name, inputs[place])  # a frame's draw takes the place of the trial's
        timed = (field if field.ndim == 4 else field[:, None] for field in inputs)
        return [np.broadcast_to(field, (self.count, length, *field.shape[2:])) for field in timed]

    def _read(
        self, stage: Stage, fields: Mapping[str, Array], solution: Solution | None, times: np.ndarray
    ) -> dict[str, Array]:
        timed = self._in_time(stage, fields, len(times))
        inputs = [np.ascontiguousarray(field).reshape(-1, *field.shape[2:]) for field in timed]
        return self.plan.read(stage, inputs, solution, self.rows, times)

    def _followed(self, stage: Stage, frames: Mapping[str, Array], stops: Stops) -> Solution:
        dynamics, length = stage.bound.dynamics, max(stops.frames.max() + 1, 1)
        if self.playback is None:
            assert self.plan.times is not None
            self.playback = self.plan.backend.playback(dynamics, self.count, self.plan.times[-1], self.settings)
        solution = self.playback.advance(self._in_time(stage, {**self.stills, **frames}, length), stops)
        for row in np.flatnonzero(solution.status != Status.DONE).tolist():
            inputs, state = self.playback.failure(row)
            failed = replace(take(solution, slice(row, row + 1)), state=state[:, None])
            raise_failure(dynamics, inputs, failed, self.rows.samples[row:])
        return solution


def _input_names(stage: Stage) -> list[str]:
    """The fields that a stage reads, and then the streams of its draws."""
    bound = stage.bound
    return bound.sources + ([bound.noisy.node.draws[name].stream for name in bound.draws] if bound.noisy else [])
