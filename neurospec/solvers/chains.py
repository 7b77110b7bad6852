"""Passes samples from solver to solver, in the order that the policy gives."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from neurospec.compiler.staging import Fields
from neurospec.operators.arrays import Array, is_concrete
from neurospec.solvers.solution import Solution, Status
from neurospec.solvers.solver import Solver, choose, map_arrays, take

Chain = Sequence[Solver]  # each starts where the last ended, and a sample is done if all say so
Run = Callable[..., Solution]  # of (solver, inputs, count, start), and in a trace also of the samples `wanted`


def solve(chains: Iterator[Chain], run: Run, inputs: Fields, count: int) -> Solution:
    """Give each chain of solvers the samples that are still open. `run` is a backend's loop."""
    solution = _through(next(chains), run, inputs, count, None)
    while not is_concrete(is_open := solution.status == Status.DECLINED) or is_open.any():
        if (chain := next(chains, None)) is None:
            break
        solution = _updated(solution, is_open, partial(_through, chain, run), inputs, None)
    return solution


def in_precision_of(solver: Solver, inputs: Fields) -> list[Array]:
    return [field.astype(solver.arrays.dtype, copy=False) if field.dtype.kind == "f" else field for field in inputs]


def _through(chain: Chain, run: Run, inputs: Fields, count: int, start: Array, **wanted: Array) -> Solution:
    solver, *rest = chain
    inputs = in_precision_of(solver, inputs)
    if count <= solver.largest_batch:
        solution = run(solver, inputs, count, start, **wanted)
    else:
        batches = np.array_split(np.arange(count), -(-count // solver.largest_batch))
        parts = [run(solver, take(inputs, batch), len(batch), take(start, batch)) for batch in batches]
        solution = map_arrays(lambda *rows: np.concatenate(rows), *parts)
    if not rest:
        return solution
    xp, is_done = solver.xp, solution.status == Status.DONE
    is_done = is_done & wanted.get("wanted", True)
    residual, steps = solution.residual + 0, solution.steps + 0
    solution = _updated(solution, is_done, partial(_through, rest, run), inputs, solution.state)
    solution.residual = xp.where(xp.isnan(solution.residual), residual, solution.residual)
    solution.steps = xp.where(is_done, solution.steps + steps, steps)
    return solution


def _updated(
    solution: Solution, samples: Array, work: Callable[..., Solution], inputs: Fields, start: Array
) -> Solution:
    """`solution` with some samples worked on. A trace cannot pick them out, so there the others take no step."""
    if not is_concrete(samples):
        return choose(samples, work(inputs, len(samples), start, wanted=samples), solution)
    if samples.all():
        return work(inputs, len(samples), start)
    if samples.any():
        solution.put(samples, work(take(inputs, samples), int(samples.sum()), take(start, samples)))
    return solution
