"""Work on one large field, in pieces that stay in cache and that idle threads share.

How work is cut depends on its size alone, so no result depends on the number of threads.
"""

import math
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

LARGE = 2**18  # units in one channel of one sample, from which a field is cut up
PIECE = 2**17
Piece = TypeVar("Piece")
Found = TypeVar("Found")


class Team:
    """At most `threads` threads at work, whether on samples of their own or on pieces of another's."""

    def __init__(self, threads: int, when_splitting: Callable[[], AbstractContextManager[Any]] = nullcontext) -> None:
        """`when_splitting` is entered before the first piece, and left when the team disbands."""
        self.threads, self.places = threads, threading.Semaphore(threads)
        self.spare_memory: dict[int, list[np.ndarray]] = defaultdict(list)
        self._when_splitting, self._exits, self._lock = when_splitting, ExitStack(), threading.Lock()
        self._helpers: ThreadPoolExecutor | None = None

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()
        self.spare_memory.clear()

    def run(self, work: Callable[[Piece], Found], chunk: Piece) -> Found:
        """The calling thread takes a place, and `work` may then hand out pieces."""
        context = copy_context()
        context.run(_team.set, self)
        with self.places:
            return context.run(work, chunk)

    def helpers(self) -> ThreadPoolExecutor:
        with self._lock:
            if self._helpers is None:
                self._exits.enter_context(self._when_splitting())
                self._helpers = self._exits.enter_context(ThreadPoolExecutor(self.threads))
            return self._helpers


_team: ContextVar[Team | None] = ContextVar("team", default=None)


def stretches(stop: int, length: int = PIECE, start: int = 0) -> list[slice]:
    return [slice(first, min(first + length, stop)) for first in range(start, stop, length)]


def prepare_for(units: int) -> None:
    """If a field will be cut up, the work that comes before it is done on the same terms."""
    if units >= LARGE and (team := _team.get()) is not None:
        team.helpers()


def in_pieces(work: Callable[[Piece], Found], pieces: Iterable[Piece]) -> list[Found]:
    """`work` on each piece, by this thread and any of its team that are idle. The results are in order."""
    if (team := _team.get()) is None:
        return list(map(work, pieces))
    waiting, found = list(enumerate(pieces))[::-1], {}

    def take_pieces() -> None:
        try:
            while True:
                try:
                    index, piece = waiting.pop()
                except IndexError:
                    return
                found[index] = work(piece)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    helpers, started = team.helpers(), []
    try:
        while len(waiting) > 1 and team.places.acquire(blocking=False):
            started.append(helpers.submit(copy_context().run, _then, take_pieces, team.places.release))
        take_pieces()
    finally:
        wait(started)
    for helper in started:
        helper.result()
    return [found[index] for index in range(len(found))]


def _then(work: Callable[[], None], last: Callable[[], None]) -> None:
    try:
        work()
    finally:
        last()


def unitwise(function: Callable[..., Any], *fields: Any) -> Any:
    """`function(*fields)`, which must act on each unit by itself and keep the precision. Large fields go in pieces."""
    if (
        not all(isinstance(field, np.ndarray) and field.ndim for field in fields)
        or max(f.shape[-1] for f in fields) < LARGE
    ):
        return function(*fields)
    spread = np.broadcast_arrays(*fields)
    result = recycled(spread[0].shape, np.result_type(*fields))

    def fill(units: slice) -> None:
        result[..., units] = function(*(field[..., units] for field in spread))

    in_pieces(fill, stretches(result.shape[-1]))
    return result


def copy_to(destination: np.ndarray, values: np.ndarray) -> None:
    """Both are (row, unit). Threads share the wait for a large destination's fresh pages."""
    if values.shape[-1] < LARGE:
        destination[:] = values
    else:
        in_pieces(lambda units: np.copyto(destination[:, units], values[:, units]), stretches(values.shape[-1], 2**20))


def place_of_largest(values: np.ndarray) -> np.ndarray:
    """As `values.argmax(axis=-1, keepdims=True)`."""
    found = in_pieces(lambda units: units.start + values[..., units].argmax(axis=-1), stretches(values.shape[-1]))
    places = np.stack(found, axis=-1)
    return np.take_along_axis(places, np.take_along_axis(values, places, -1).argmax(axis=-1, keepdims=True), -1)


def recycled(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """As `np.empty`, but in memory that the team has finished with, if there is any.

    The allocator hands a block this large back to the system, which clears every page of the next one.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if (team := _team.get()) is None or size < LARGE:
        return np.empty(shape, dtype)
    spare = team.spare_memory[size]
    try:
        memory = spare.pop()
    except IndexError:
        memory = np.empty(size, np.uint8)
    # Through a memoryview, so that NumPy makes this array, and not `memory`, the base of every view.
    values = np.frombuffer(memory.data, dtype)
    weakref.finalize(values, _hand_back, weakref.ref(team), memory)
    return values.reshape(shape)


def _hand_back(team: Callable[[], Team | None], memory: np.ndarray) -> None:
    if (owner := team()) is not None:
        owner.spare_memory[memory.size].append(memory)
