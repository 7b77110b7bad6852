"""A grid of parameters or specs, with any measures, into one labelled result."""

import json
import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import xarray

from neurospec.analysis.comparison.candidates import Candidate, blaming, candidates, numbered
from neurospec.analysis.sweep.grid import Grid, Place
from neurospec.analysis.sweep.measures import STATISTICS, BuiltIn, Measure, named_measures
from neurospec.analysis.sweep.points import REFUSED, Measurer, Outcome, Task
from neurospec.analysis.sweep.result import Collector, write_dataset
from neurospec.engine.backend import Backend
from neurospec.errors import InputError, option
from neurospec.files import InputFile, check_output, make_folder, note_inputs, tracking
from neurospec.jobs.checkpoints import Checkpoints
from neurospec.jobs.fingerprints import fingerprint
from neurospec.model import Model
from neurospec.provenance import with_files, without_folders
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import versions
from neurospec.simulation.storage import check_name
from neurospec.solvers.settings import shows_settings
from neurospec.stimuli import ReadOptions, ScoreList, Stimuli, read_scores

USUAL_MEASURES = ("mean", "sd")

Named = str | os.PathLike[str] | Model


@shows_settings
@tracking()
def sweep(
    specs: Named | Sequence[Named],
    grid: Mapping[str, Iterable[Any]] | None = None,
    measures: Any = USUAL_MEASURES,
    stimuli: Any = None,
    *,
    set: Mapping[str, Any] | None = None,
    scores: ScoreList | str | os.PathLike[str] | None = None,
    read_options: ReadOptions | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    scheduler: Any = None,
    advance: Callable[[int], None] = lambda done: None,
    backend: str | Backend = "numpy",
    precision: str | None = None,
    time: float | Sequence[float] | np.ndarray | None = None,
    **settings: Any,
) -> xarray.Dataset:
    """Measure a model at every combination of parameter values, on the same stimuli.

    If a sweep is interrupted, the same call resumes it.

    Args:
        specs: a model, a spec's name or path, or "spec:node". A list of several makes an axis called "spec".
        grid: a list of values for each key. Keys are named as in `load(set=...)`. A key such as "pattern.contrast"
            varies a parameter of the synthetic patterns that are the stimuli.
        measures: one measure, a list of them, or a dict that labels them. A measure is a name such as "mismatch:wc", or
            a function of the model and the stimuli. The names are mean, sd, min, max, steps, mismatch, log_det,
            stability, delta_t, total_correlation and quality.
        stimuli: anything that `Model.simulate` takes, or a function that returns stimuli for a model. By default,
            patches of the bundled photographs.
        set: parameter values that hold at every point.
        scores: the list of rated pairs, for the measure "quality".
        read_options: how to read those pairs, and the bundled photographs.
        seed: the seed of the default stimuli and of the estimators.
        out: a NetCDF file to write the result to.
        checkpoints: a folder in which finished points are kept, so that later sweeps can use them. By default they are
            kept in the cache until the sweep ends.
        scheduler: where to run on Dask: "local", "local:4", an address, a scheduler file, a cluster or a client. By
            default the sweep runs in this process.
        advance: a function that is called with 1 for each finished point, to show progress.
        backend: the backend that runs the model, as in `Model.simulate`.
        precision: "single" or "double". By default, the backend's own.
        time: a duration or a list of times. The statistics are then of the time course, and not of the steady state.
        settings: the solver's `method`, `step`, `tolerance`, `threads` and `compile`, as in `Model.simulate`. Like the
            last three arguments, they apply to the built-in measures only.

    Returns:
        A dataset with an axis for each key and a variable for each measure. Where a measure fails its value is NaN, and
        the variables `status` and `message` say why.

    Example:
        >>> found = sweep("three_pixel", {"dn.gamma": [0.5, 0.7]}, "mean:dn", [[0.2, 0.3, 0.5]])
        >>> found["mean:dn"].dims, found.status.values.tolist()
        (('dn.gamma',), ['done', 'done'])
    """
    if out is not None:
        check_name(out)
        check_output(out)
    for key in (set or {}).keys() & (grid or {}).keys():
        raise InputError(f"{key} cannot be both set and varied.")
    named, bases = named_measures(measures), _bases(specs, set or {})
    points = Grid(bases, grid or {})
    settings = {"backend": backend, "precision": precision, "time": time} | settings
    _check_options(named, scores, settings)
    nodes = [_nodes_of(variant, named) for variant in points.variants]
    sources, source_of = _sources(points.variants, stimuli, seed, read_options)
    if points.pattern_keys:
        sources = [_varied(sources[n], changes) for n, changes in zip(source_of, points.patterns, strict=True)]
        source_of = list(range(len(sources)))
    for variant, source in zip(points.variants, source_of, strict=True):
        _check_reach(variant.model, grid or {}, sources[source])
    scores = scores if scores is None or isinstance(scores, ScoreList) else read_scores(scores)
    measurer = Measurer(named, sources, scores, read_options, seed, settings)
    inputs = _input_files(points.variants, sources, scores)
    if out is not None:
        check_output(out, inputs)
    collector = Collector(_public_labels(points.coordinates, inputs), named)

    store = Checkpoints(make_folder(checkpoints)) if checkpoints else Checkpoints(usual_folder(), is_optional=True)
    by_source = [fingerprint(source, scores, read_options) for source in sources]
    common = fingerprint(seed, sorted((key, value) for key, value in settings.items() if key != "threads"))
    by_variant = [fingerprint(v.model, by_source[source]) for v, source in zip(points.variants, source_of, strict=True)]
    by_measure = {label: fingerprint(m.name if isinstance(m, BuiltIn) else m) for label, m in named.items()}

    def key_of(place: Place, label: str) -> str:
        numbers = repr(sorted(place.numbers.items())).encode()
        return fingerprint(common, by_variant[place.variant], numbers, by_measure[label], nodes[place.variant][label])

    left = []
    for place in points:
        missing = {}
        for label in named:
            try:
                collector.add(place.index, label, store[key_of(place, label)])
            except KeyError:
                missing[label] = nodes[place.variant][label]
        if missing:
            left.append(Task(place, points.variants[place.variant], source_of[place.variant], missing))
        else:
            advance(1)
    with closing(_measured(measurer, left, scheduler)) as finished:
        for place, outcomes in finished:
            for label, outcome in outcomes.items():
                outcome = _public_outcome(outcome, inputs)
                if outcome.status != REFUSED:  # for want of memory, say, which may pass
                    store[key_of(place, label)] = outcome
                collector.add(place.index, label, outcome)
            advance(1)

    for label, statuses in collector.statuses.items():
        if (statuses == REFUSED).all():
            raise InputError(f"{label} cannot be measured at any point: {collector.messages[label].flat[0]}")
    in_full = {
        label: " or ".join(dict.fromkeys(str(replace(measure, nodes=each[label])) for each in nodes))
        for label, measure in named.items()
        if isinstance(measure, BuiltIn)
    }
    attributes = _described(bases, measurer, inputs) | {"seed": seed, "resumed": len(points) - len(left)}
    result = collector.dataset(attributes, in_full)
    if out is not None:
        write_dataset(result, out)
    if checkpoints is None:
        for place in points:
            for label in named:
                store.discard(key_of(place, label))
    return result


def usual_folder() -> Path:
    return platformdirs.user_cache_path("neurospec") / "sweeps"


def _measured(
    measurer: Measurer, tasks: list[Task], scheduler: Any
) -> Generator[tuple[Place, dict[str, Outcome]], None, None]:
    tasks.sort(key=lambda task: task.source)  # one set of stimuli is held at a time
    if scheduler is None or not tasks:
        yield from map(measurer, tasks)
        return
    from neurospec.jobs.scheduler import spread

    settings = {**measurer.settings, "threads": measurer.settings.get("threads") or 1}
    files = [measurer.files_key(source) for source in range(len(measurer.sources))]
    yield from spread(replace(measurer, settings=settings, expected=files), tasks, scheduler, in_order=False)


def _bases(specs: Named | Sequence[Named], overrides: Mapping[str, Any]) -> list[Candidate]:
    listed = [specs] if isinstance(specs, str | os.PathLike | Model) else list(specs)
    if not listed:
        raise InputError("A sweep needs at least one spec.")
    listed = [item.with_parameters(overrides) if isinstance(item, Model) else item for item in listed]
    return candidates(listed, overrides, fewest=1)


def _check_options(measures: Mapping[str, Measure], scores: Any, settings: Mapping[str, Any]) -> None:
    names = {measure.name for measure in measures.values() if isinstance(measure, BuiltIn)}
    given = [key for key, value in settings.items() if value is not None and (key != "backend" or value != "numpy")]
    if given and not names:
        raise InputError(f"Only built-in measures take settings such as {min(given)}. Pass them in your function.")
    if ("quality" in names) != (scores is not None):
        raise InputError(
            f"The measure 'quality' and a list of scores ({option('scores=...', '--scores')}) go together."
        )
    if "total_correlation" in names and settings.get("method"):  # which would be taken for the estimator's
        raise InputError("total_correlation is measured with the usual solver, so it cannot go with a method.")
    if settings.get("time") is not None and (steady := names - {*STATISTICS, "steps"}):
        raise InputError(f"{min(steady)} is measured at the steady state, so it cannot go with a time.")


def _check_reach(model: Model, keys: Iterable[str], stimuli: Any) -> None:
    """A node whose response is among the stimuli does not run, so to vary it would give a flat curve."""
    given = [name for name in model.graph.nodes if name in stimuli] if isinstance(stimuli, Mapping) else []
    running = set(model.graph.upstream(model.graph.nodes.keys() - model.graph.upstream(given), given)) - set(given)
    for key in keys:
        if (node := key.partition(".")[0]) in model.graph.nodes.keys() - running:
            raise InputError(
                f"{key} would change nothing: the stimuli give {', '.join(given)}, so {node!r} never runs."
            )


def _nodes_of(variant: Candidate, measures: Mapping[str, Measure]) -> dict[str, tuple[str, ...]]:
    with blaming(variant):
        return {label: m.nodes_in(variant) if isinstance(m, BuiltIn) else () for label, m in measures.items()}


def _sources(
    variants: Sequence[Candidate], stimuli: Any, seed: int, options: ReadOptions | None
) -> tuple[list[Any], list[int]]:
    """The distinct sets of stimuli, and which each variant takes. Models with the same inputs see the same ones."""
    if isinstance(stimuli, Result):
        stimuli = variants[0].model.earliest(stimuli)
    if stimuli is not None and not callable(stimuli):
        return [stimuli], [0] * len(variants)
    sources: list[Any] = []
    known: dict[str, int] = {}
    source_of = []
    for variant in variants:
        document = variant.model.spec.document
        if (kind := repr((document.inputs, document.samples_per_degree))) not in known:
            known[kind] = len(sources)
            with blaming(variant):
                if stimuli is not None:
                    sources.append(stimuli(variant.model))
                else:
                    sources.append(variant.model.stimuli(seed=seed, options=options) if document.inputs else None)
        source_of.append(known[kind])
    return sources, source_of


def _varied(stimuli: Any, changes: Mapping[str, float]) -> Stimuli:
    if not isinstance(stimuli, Stimuli):
        raise InputError(f"To vary a pattern's {min(changes)}, give that pattern as the stimuli.")
    return stimuli.varied(changes)


def _input_files(variants: Sequence[Candidate], sources: Sequence[Any], scores: ScoreList | None) -> list[InputFile]:
    files = [file for source in sources if isinstance(source, Stimuli | Result) for file in source.files]
    files += note_inputs(*scores.reference, *scores.distorted) if scores else ()
    files += [file for variant in variants for file in variant.model.spec.files]
    return list(dict.fromkeys(files))


def _public_labels(coordinates: Mapping[str, np.ndarray], inputs: list[InputFile]) -> dict[str, np.ndarray]:
    """An axis of matrices' files is labelled by their names, which are numbered where they are alike."""
    return {
        key: np.array(numbered(without_folders(labels.tolist(), inputs))) if labels.dtype.kind == "U" else labels
        for key, labels in coordinates.items()
    }


def _public_outcome(outcome: Outcome, inputs: list[InputFile]) -> Outcome:
    """Failures and notes may name a file."""
    if not outcome.message and not any(isinstance(value, str) for value in outcome.values.values()):
        return outcome
    return Outcome(*without_folders(tuple(outcome), inputs))


def _described(bases: Sequence[Candidate], measurer: Measurer, inputs: list[InputFile]) -> dict[str, Any]:
    """What made the result, as JSON."""
    stimuli = [getattr(source, "provenance", {}) for source in measurer.sources]
    described = with_files({"stimuli": stimuli, "scores": measurer.scores and vars(measurer.scores)}, inputs) | {
        "specs": {base.label: base.model.to_toml() for base in bases},
        "settings": dict(measurer.settings),
        "versions": versions(),
    }
    return {
        key: json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
        for key, value in described.items()
    }
