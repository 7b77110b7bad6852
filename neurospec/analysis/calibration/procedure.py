"""Setting a spec's data-derived parameters: means over stimuli (`measure`), and least squares (`fit`)."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import networkx
import numpy as np

from neurospec.analysis.calibration.estimates import least_squares, means
from neurospec.analysis.calibration.probes import Probe, fitting, keys_of, measuring
from neurospec.errors import ConvergenceError, InputError, SpecError, suggestion
from neurospec.model import Model
from neurospec.operators.spaces import Image
from neurospec.spec import schema
from neurospec.stimuli import Stimuli

DIGITS = 5
SETTLED = 1e-3  # the relative change below which values that depend on themselves are consistent
MAX_ROUNDS = 30
TRIAL_SAMPLES = 8


@dataclass(frozen=True)
class Calibration:
    """The values that `calibrate` found, and a model that has them.

    Attributes:
        model: the calibrated model.
        values: the new values, by keys such as "dn.ebar", in the order in which they were found.
        original: the model before calibration.
        count: the number of samples that were used.
        origin: a description of the stimuli, which `write` puts into the spec as a comment.
    """

    model: Model
    values: Mapping[str, np.ndarray]
    original: Model
    count: int
    origin: str

    def write(self, path: str | os.PathLike[str] | None = None, overwrite: bool = False) -> Path:
        """Write the new values into the spec's own file, or into a copy of it. Comments are kept.

        Args:
            path: the copy to write. By default the spec's own file is changed, unless it is a shipped spec.
            overwrite: whether the copy may replace a file that exists.

        Returns:
            The path of the file that was written.
        """
        from neurospec.spec.writing import write_spec

        paths = [self.model.numbers[key].path for key in self.values]
        return write_spec(self.model.spec, paths, self.origin, None if path is None else Path(path), overwrite)


def calibrate(
    model: Model, stimuli: Any, only: str | Iterable[str] = (), on_step: Callable[[int], None] | None = None
) -> Calibration:
    """Measure the parameters that come from data, which are those that have `measure` or `fit` in the spec.

    Each parameter is found after those that it depends on. The model that you pass is not changed.

    Args:
        model: the model to calibrate.
        stimuli: anything that `Model.simulate` takes.
        only: the nodes, or keys such as "dn.ebar", to calibrate. By default, all of them.
        on_step: a function that is called with the number of samples in each finished block, to show progress.

    Returns:
        The new values and the calibrated model, as a `Calibration`.

    Example:
        >>> from neurospec import loads
        >>> model = loads('''
        ... inputs.x.shape = [2]
        ... nodes.centred.equations = "out = x - middle"
        ... nodes.centred.parameters.middle = { unit = [0], measure = "x" }
        ... ''')
        >>> calibrate(model, [[1, 10], [3, 30]]).values
        {'centred.middle': array([ 2., 20.])}
    """
    tables = _chosen(model, [only] if isinstance(only, str) else list(only))
    probes = _probes(model, tables)
    # One number fits any layout, so values for another number of bands, or a placeholder, can be replaced.
    values = {key: np.mean(model.parameters[key]) for keys in probes for key in keys}
    found: dict[str, np.ndarray] = {}
    current = _with_values(model, tables, values)
    for steps, is_circular in _in_order(model, probes):
        for _ in range(MAX_ROUNDS):
            before = values.copy()
            for keys in steps:
                probes[keys].require_one_unit(current, stimuli)
                solve = means if tables[keys[0]].fit is None else least_squares
                solved = solve(probes[keys], current, stimuli, tables[keys[0]].axis, on_step)
                found |= dict(zip(keys, map(_rounded, solved), strict=True))
                values |= found
                current = _with_values(model, tables, values)
            if not is_circular or all(np.allclose(values[key], before[key], SETTLED, 0) for key in values):
                break
        else:
            listed = ", ".join(key for keys in steps for key in keys)
            raise ConvergenceError(f"The values of {listed} depend on themselves, and do not settle.")
    count = _try_out(current, stimuli, found)
    return Calibration(current, found, model, count, _in_words(stimuli, count))


def _chosen(model: Model, only: list[str]) -> dict[str, schema.Table]:
    def entry(parent: Any, step: str) -> Any:
        return parent.get(step) if isinstance(parent, dict) else getattr(parent, step, None)

    entries = {key: reduce(entry, given.path, model.spec.document) for key, given in model.numbers.items()}
    tables = {
        key: table
        for key, table in entries.items()
        if isinstance(table, schema.Table) and (table.measure is not None or table.fit is not None)
    }
    if not tables:
        raise InputError(f"{model.name} has nothing to calibrate: no parameter has 'measure' or 'fit'.")
    known = {*tables, *(key.partition(".")[0] for key in tables)}
    for name in only:
        if name not in known:
            raise InputError(f"There is nothing to calibrate in {name!r}.{suggestion(name, known)}")
    return {key: table for key, table in tables.items() if not only or {key, key.partition(".")[0]} & set(only)}


def _probes(model: Model, tables: Mapping[str, schema.Table]) -> dict[tuple[str, ...], Probe]:
    """Parameters of one node with the same `fit` are found together."""
    groups: dict[object, list[str]] = {}
    for key, table in tables.items():
        together = key if table.fit is None else (model.numbers[key].path[:2], "".join(table.fit.split()))
        groups.setdefault(together, []).append(key)
    used = set().union(*(keys_of(node) for node in model.graph.nodes.values()))
    probes: dict[tuple[str, ...], Probe] = {}
    # An edit may have left a parameter behind, with a formula that no longer means anything.
    while fresh := [
        kept for keys in groups.values() if (kept := tuple(k for k in keys if k in used)) not in ((), *probes)
    ]:
        for keys in fresh:
            by_path = {model.numbers[key].path: tables[key] for key in keys}
            path, table = next(iter(by_path.items()))
            probes[keys] = fitting(model, by_path) if table.measure is None else measuring(model, path, table.measure)
            used |= probes[keys].keys(model.graph)[0] if table.fit is None else set()
    if not probes:
        raise InputError(f"{model.name} has nothing to calibrate: no equation uses {', '.join(tables)}.")
    return probes


def _in_order(model: Model, probes: Mapping[tuple[str, ...], Probe]) -> list[tuple[list[tuple[str, ...]], bool]]:
    """Groups of steps, each after those that it needs, and whether the group needs itself."""
    needs, steps = networkx.DiGraph(), list(probes)
    needs.add_nodes_from(range(len(steps)))
    for index, probe in enumerate(probes.values()):
        used = set().union(*probe.keys(model.graph))
        needs.add_edges_from((other, index) for other, keys in enumerate(steps) if used & set(keys))
    groups = networkx.condensation(needs)
    members = networkx.get_node_attributes(groups, "members")
    order = networkx.lexicographical_topological_sort(groups, key=lambda group: min(members[group]))
    return [
        ([steps[index] for index in sorted(members[group])], bool(needs.subgraph(members[group]).edges))
        for group in order
    ]


def _with_values(model: Model, tables: Mapping[str, schema.Table], values: Mapping[str, Any]) -> Model:
    changes = {}
    for key, value in values.items():
        table = tables[key]
        axis = table.axis if np.ndim(value) else "value"
        formula = table.model_dump(include={"measure", "fit"}, exclude_none=True)
        changes[".".join(model.numbers[key].path)] = {axis: value.tolist()} | formula
    return Model(model.spec.changed(changes), model.numbers)


def _rounded(values: np.ndarray) -> np.ndarray:
    """As they will be written, so that the file gives the very model that was measured."""
    return np.array([float(f"{value:.{DIGITS}g}") for value in values.ravel()]).reshape(values.shape)


def _try_out(model: Model, stimuli: Any, found: Iterable[str]) -> int:
    """A fit can give an unstable network, and blank stimuli a mean of 0 to divide by. Return the count of stimuli."""
    users = [name for name, node in model.graph.nodes.items() if keys_of(node) & set(found) and not node.uses_time]
    feed = model.feed(stimuli, users or list(model.graph.nodes))
    first = next(feed.blocks(TRIAL_SAMPLES))
    pictures = [name for name, space in feed.spaces.items() if isinstance(space.layout, Image)]
    contrasts = (np.ptp(block[name], axis=-1).any() for block in feed.blocks(TRIAL_SAMPLES) for name in pictures)
    if pictures and not any(contrasts):
        raise InputError("Every one of these images is uniform, so there is nothing to calibrate on.")
    try:
        trial = {name: values.reshape(-1, *feed.spaces[name].user_shape) for name, values in first.items()}
        model.simulate(trial, users, compile="long")
    except (SpecError, ArithmeticError) as error:
        raise InputError(f"With the values from these stimuli, the model does not run. {error}") from None
    return feed.count


def _in_words(stimuli: Any, count: int) -> str:
    if not isinstance(stimuli, Stimuli):
        return f"{count} samples"
    names = [Path(name).name for name in stimuli.scene_names]
    listed = ", ".join(names) if len(names) <= 4 else f"{len(names)} scenes, {names[0]} to {names[-1]}"
    return f"{count} patches of {listed} (seed {stimuli.provenance.get('seed')})"
