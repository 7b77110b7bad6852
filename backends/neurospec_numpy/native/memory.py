"""Gives a fused program's buffers their places, so that memory which is still in cache is used again."""

from itertools import chain

from neurospec_numpy.native.program import Access, Buffer, Control, Fused, Statement, queues_in, stored_type

ALIGNMENT = 64


def _leaving(block: list[Statement]) -> set[Buffer]:
    """The buffers that are read outside the loop that wrote them."""
    read = set()
    for statement in block:
        if isinstance(statement, Control):
            read |= {statement.operands[0].buffer} | _leaving(statement.body) | _leaving(statement.other)
            continue
        written = set[Access]()
        for step in statement.maps if isinstance(statement, Fused) else [statement]:
            read |= {operand.buffer for operand in step.operands if operand not in written}
            written.add(step.result)
    return read


class Memory:
    """Where each buffer lies in the scratch memory. One that never leaves its loop has no place."""

    def __init__(self, block: list[Statement], lanes: int, reserved: int) -> None:
        self.first: dict[Buffer, int] = {}
        self.last: dict[Buffer, int] = {}
        queues = queues_in(block)
        # A buffer of a queue moves, so the start of the memory holds its present offset.
        self.slots = {buffer: reserved + 8 * k for k, buffer in enumerate(chain(*queues))}
        reserved += -(-8 * len(self.slots) // ALIGNMENT) * ALIGNMENT
        self.clock, self.leaving = 0, _leaving(block) | set(self.slots)
        self._follow(block)
        for queue in queues:
            self.first |= dict.fromkeys(queue, min(map(self.first.__getitem__, queue)))
            self.last |= dict.fromkeys(queue, max(map(self.last.__getitem__, queue)))
        self.offsets: dict[Buffer, int] = {}
        self.size = reserved
        taken: list[tuple[int, int, int]] = []  # start, stop, and the last use
        for buffer in sorted(self.first, key=self.first.__getitem__):
            taken = sorted(stretch for stretch in taken if stretch[2] >= self.first[buffer])
            length = buffer.size * lanes * stored_type(buffer.dtype).itemsize
            # An odd number of cache lines keeps the buffers of one loop out of each other's places in the cache.
            start, length = reserved, (-(-length // ALIGNMENT) | 1) * ALIGNMENT
            for begins, ends, _ in taken:
                if start + length <= begins:
                    break
                start = ends
            taken.append((start, start + length, self.last[buffer]))
            self.offsets[buffer], self.size = start, max(self.size, start + length)

    def _follow(self, block: list[Statement]) -> None:
        for statement in block:
            self.clock += 1
            if isinstance(statement, Control):
                began = self.clock
                self._follow(statement.other)
                self._use(statement.operands[0].buffer, began if not statement.is_loop else self.clock)
                self._follow(statement.body)
                for buffer in chain(*statement.queues):
                    self._use(buffer, self.clock)
                for buffer, first in self.first.items():  # what comes into a loop must last for every turn
                    if statement.is_loop and first < began <= self.last[buffer]:
                        self.last[buffer] = self.clock
                continue
            steps = statement.maps if isinstance(statement, Fused) else [statement]
            for step in steps:
                for access in (*step.operands, step.result):
                    if access.buffer in self.leaving:
                        self._use(access.buffer, self.clock)

    def _use(self, buffer: Buffer, clock: int) -> None:
        if buffer.is_scratch:
            self.first.setdefault(buffer, clock)
            self.last[buffer] = max(self.last.get(buffer, 0), clock)
