"""From a recorded program to one that passes over memory as seldom as it can: no dead work, and few loops."""

from collections import defaultdict
from itertools import groupby

from neurospec_numpy.native.program import (
    REDUCTIONS,
    Access,
    Buffer,
    Control,
    Fused,
    Map,
    Product,
    Statement,
    queues_in,
    walk,
)

Step = Map | Product
Touch = tuple[Step, Access | None]  # None stands for an access that is not element by element


def scheduled(block: list[Statement]) -> list[Statement]:
    writers = defaultdict(list)
    for statement in walk(block):
        statement.operands = tuple(operand.resolved() for operand in statement.operands)
        if not isinstance(statement, Control):
            statement.result = statement.result.resolved()
            statement.result.buffer.is_variable |= isinstance(statement, Map) and statement.operation == "scatter"
            writers[statement.result.buffer].append(statement)
    waiting = [buffer for buffer in writers if buffer.argument is not None]
    waiting += [statement.operands[0].buffer for statement in walk(block) if isinstance(statement, Control)]
    waiting += [buffer for queue in queues_in(block) for buffer in queue]
    needed = set(waiting)
    while waiting:
        read = {operand.buffer for statement in writers[waiting.pop()] for operand in statement.operands}
        waiting += read - needed
        needed |= read
    readers: dict[Buffer, set[Step | Control]] = defaultdict(set)
    for statement in walk(block):
        if isinstance(statement, Control) or statement.result.buffer in needed:
            for operand in statement.operands:
                readers[operand.buffer].add(statement)
    return _fused(block, needed, readers)


def _fused(block: list[Statement], needed: set[Buffer], readers: dict[Buffer, set[Step | Control]]) -> list[Statement]:
    done: list[Statement] = []
    for is_control, statements in groupby(block, lambda statement: isinstance(statement, Control)):
        if not is_control:
            steps = [step for step in statements if isinstance(step, Step) and step.result.buffer in needed]
            done += _Stretch(steps, readers).fused()
            continue
        for control in statements:
            assert isinstance(control, Control)
            control.body, control.other = (_fused(part, needed, readers) for part in (control.body, control.other))
            if control.body or (control.other and not control.is_loop):
                done.append(control)
    return done


def _reads(step: Step) -> list[tuple[Buffer, Access | None]]:
    whole = 1 if not isinstance(step, Map) or step.operation == "gather" else 0
    return [(operand.buffer, operand if k >= whole else None) for k, operand in enumerate(step.operands)]


def _written(step: Step) -> Access | None:
    is_plain = isinstance(step, Map) and step.operation != "scatter" and step.operation not in REDUCTIONS
    return step.result if is_plain else None


class _Stretch:
    """Steps with no control between them. Each gets a place: a loop of its shape, or a product by itself."""

    def __init__(self, steps: list[Step], readers: dict[Buffer, set[Step | Control]]) -> None:
        self.steps, self.readers = steps, readers
        self.shapes: list[tuple[int, ...] | None] = []
        self.places: dict[Step | Control, int] = {}
        self.reads: dict[Buffer, list[Touch]] = defaultdict(list)
        self.writes: dict[Buffer, list[Touch]] = defaultdict(list)

    def fused(self) -> list[Statement]:
        for step in self.steps:
            self._place(step)
        for step in self.steps:
            self._read_in_place(step)
        loaded: dict[int, set[Buffer]] = defaultdict(set)
        for step in reversed(self.steps):
            self._sink(step, loaded)
            loaded[self.places[step]] |= {operand.buffer for operand in step.operands}
        members = defaultdict(list)
        for step in self.steps:
            members[self.places[step]].append(step)
        places = ((self.shapes[place], members[place]) for place in sorted(members))
        return [steps[0] if shape is None else Fused(shape, steps) for shape, steps in places]  # type: ignore[arg-type]

    def _place(self, step: Step) -> None:
        """In the latest loop that can take it. A variable is set in the earliest, while its value is at hand."""
        shape, target, earliest = step.shape if isinstance(step, Map) else None, step.result.buffer, 0
        before = [(way, self.writes[buffer]) for buffer, way in _reads(step)]
        if target.is_variable:
            before.append((_written(step), self.reads[target] + self.writes[target]))
        for way, touches in before:
            # Writes to a buffer that is no variable never overlap, so one that matches is the only one that counts.
            same = [touch for touch in touches if touch[1] == way and self.shapes[self.places[touch[0]]] == shape]
            for touch in same if way and same and not way.buffer.is_variable else touches:
                earliest = max(earliest, self.places[touch[0]] + (way is None or touch not in same))
        fitting = [place for place in range(earliest, len(self.shapes)) if self.shapes[place] == shape]
        if shape is None or not fitting:
            self.shapes.append(shape)
            fitting = [len(self.shapes) - 1]
        self.places[step] = fitting[0 if target.is_variable else -1]
        self.writes[target].append((step, _written(step)))
        for buffer, way in _reads(step):
            self.reads[buffer].append((step, way))

    def _read_in_place(self, step: Step) -> None:
        """Once a value is in its variable, later loops read it there, and it needs no memory of its own."""
        if not (isinstance(step, Map) and step.operation == "cast" and step.result.buffer.is_variable):
            return
        (value,), variable = step.operands, step.result.buffer
        is_same = value == step.result._replace(buffer=value.buffer) and value.buffer.size == variable.size
        if not is_same or value.buffer.is_variable or value.buffer.dtype != variable.dtype:
            return
        if len(self.writes[variable]) > 1 or not value.buffer.is_scratch or value.offset:
            return
        for reader, _ in self.reads[value.buffer]:
            if self.places[reader] > self.places[step]:
                moved = (a._replace(buffer=variable) if a.buffer is value.buffer else a for a in reader.operands)
                reader.operands = tuple(moved)

    def _sink(self, step: Step, loaded: dict[int, set[Buffer]]) -> None:
        """Move a value to the one loop that uses it, if that loop then loads no more than it did."""
        target, here = step.result.buffer, self.places[step]
        places = {self.places.get(reader) for reader in self.readers[target]}
        if _written(step) is None or target.is_variable or len(places) != 1 or len(self.writes[target]) > 1:
            return
        there = places.pop()
        if there is None or there == here or self.shapes[there] != self.shapes[here]:
            return
        if any(way != step.result for _, way in self.reads[target]):
            return
        sources = {operand.buffer for operand in step.operands if operand.buffer.is_scratch}
        changes = (self.places[writer] for source in sources if source.is_variable for writer, _ in self.writes[source])
        if any(here <= place <= there for place in changes):
            return
        if sum(source.size >= target.size for source in sources - loaded[there]) <= 1:
            self.places[step] = there
