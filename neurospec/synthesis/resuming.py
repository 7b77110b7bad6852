"""Searches that go in rounds, so that an interrupted one resumes to the same result."""

import os
import time
from collections.abc import Callable
from typing import Any

from neurospec.errors import InputError
from neurospec.jobs.checkpoints import Checkpoints
from neurospec.jobs.fingerprints import fingerprint
from neurospec.stimuli.sets import whole_number

Folder = str | os.PathLike[str] | None
Progress = Callable[[int], None]
State = dict[str, Any]  # arrays and numbers, with the `steps` so far and whether it `has_ended`
SAVE_INTERVAL = 2.0  # seconds; a short search writes nothing


def no_progress(done: int) -> None:
    pass


class Rounds:
    """Runs searches of at most `steps` each. `inputs` is everything else that they depend on."""

    def __init__(self, steps: int, seed: int, folder: Folder, on_step: Progress, *inputs: Any) -> None:
        self.steps, self.seed = whole_number("number of steps", steps, 1), whole_number("seed", seed, 0)
        self.store, self.on_step, self.resumed_at = Checkpoints(folder), on_step, 0
        self._key = "" if folder is None else fingerprint(steps, seed, *inputs)
        self._saved_at = time.monotonic()
        self._unsaved: dict[str, State] = {}

    def run(self, name: str, start: Callable[[], State], advance: Callable[[State], State]) -> State:
        """`advance` does one round, and calls `on_step` as it goes."""
        key = f"{self._key}-{name}"
        try:
            state = self.store[key]
            self.resumed_at += state["steps"]
            self.on_step(state["steps"])
        except KeyError:
            state = {"steps": 0, "has_ended": False} | start()
        while not state["has_ended"] and state["steps"] < self.steps:
            state = self._unsaved[key] = advance(state)
            if time.monotonic() - self._saved_at >= SAVE_INTERVAL:
                for unsaved in list(self._unsaved):
                    self.store[unsaved] = self._unsaved.pop(unsaved)
                self._saved_at = time.monotonic()
        self.on_step(max(self.steps - state["steps"], 0))
        return state


def fraction(what: str, value: float) -> float:
    if not 0 < value < 1:
        raise InputError(f"The {what} must be between 0 and 1, not {value}.")
    return float(value)
