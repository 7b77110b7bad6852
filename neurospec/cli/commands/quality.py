"""`neurospec quality`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError, suggestion

if TYPE_CHECKING:
    from neurospec.analysis.quality import ImageComparison, Ratings
    from neurospec.analysis.quality_agreement import Agreement
    from neurospec.stimuli import ScoreList

COMPILE_ABOVE = 100  # pairs: fewer cannot repay the compiler's start
Output = tuple[dict[str, Any], list[str]]  # for JSON, and the summary's paragraphs


@command("quality")
def quality(
    spec: o.Spec,
    reference: Annotated[
        Path,
        typer.Argument(
            help="The reference image. Or a list of rated pairs: a CSV file, or a folder of the TID database."
        ),
    ],
    distorted: Annotated[Path | None, typer.Argument(help="The image to compare with the reference.")] = None,
    node: Annotated[
        list[str] | None,
        typer.Option(help="The nodes to measure, or node.variable for a variable inside one. By default, every node."),
    ] = None,
    sampling: Annotated[
        str,
        typer.Option(help="Cut each image into patches of the model's size (tiles), or show it in one piece (whole)."),
    ] = "tiles",
    column: Annotated[str | None, typer.Option(help="The column of the list that holds the scores.")] = None,
    against: Annotated[str, typer.Option(help="The node or baseline that the others are compared with.")] = "SSIM",
    higher_is_better: Annotated[
        bool | None,
        typer.Option(
            "--higher-is-better/--higher-is-worse",
            help="Say what a high score means. By default, this is inferred from the distances.",
        ),
    ] = None,
    resample: Annotated[
        str,
        typer.Option(
            help="What the bootstrap resamples: references, or pairs. With pairs, the intervals hold only for "
            "these pictures."
        ),
    ] = "references",
    resamples: Annotated[int, typer.Option(min=100, max=10**6, help="The number of bootstrap resamples.")] = 2000,
    seed: o.Seed = 0,
    backend: o.Backend = "numpy",
    precision: o.Precision = None,
    assignments: o.Set = None,
    assume: o.Assume = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.nc", help="Save the maps of the distance or, for a list, the measures of each pair."
        ),
    ] = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Measure the perceptual distance between images, and test it against ratings.

    Give two images for their distance, or a list of rated pairs for its correlation with the opinion scores.
    """
    from neurospec.analysis.quality import compare_images, measure_pairs
    from neurospec.analysis.quality_agreement import RESAMPLED
    from neurospec.stimuli.options import choice

    if plot:
        from neurospec.plots import quality as plots
        from neurospec.plots import style

    model, nodes = o.load_model(spec, assignments), o.names(node)
    how: dict[str, Any] = {"options": o.read_options(assume), "backend": backend, "precision": precision}
    if distorted is not None:
        with _saving(out, 1) as save:
            comparison = compare_images(model, reference, distorted, nodes, sampling=sampling, compile="long", **how)
            save(comparison)
        data, summary = _describe_comparison(model.name, comparison)
        if plot:
            style.save(plots.plot_comparison(comparison), plot)
    else:
        pairs, resample = _score_list(reference, column), choice("unit of resampling", resample, RESAMPLED)
        against = _rival(against, [*model.graph.names, *nodes])
        if nodes and against in model.graph.names:
            nodes.append(against)
        with _saving(out, len(pairs)) as save, progress("Comparing", len(pairs)) as advance:
            how |= {"sampling": sampling, "compile": len(pairs) > COMPILE_ABOVE or "long", "advance": advance}
            save(ratings := measure_pairs(model, pairs, nodes, **how))
        bootstrap = {"resamples": resamples, "seed": seed}
        agreement = ratings.agreement(higher_is_better=higher_is_better, resample=resample, **bootstrap)
        data, summary = _describe_ratings(model.name, ratings, agreement, against)
        data |= bootstrap
        if plot:
            style.save(plots.plot_ratings(ratings, agreement), plot)
    written = "\n".join(f"Wrote {path}" for path in (out, plot) if path)
    report({"model": model.name, "sampling": sampling, "out": out} | data, as_json, *summary, written)


@contextmanager
def _saving(path: Path | None, count: int) -> Iterator[Callable[["ImageComparison | Ratings"], None]]:
    """The file is opened first, so that a bad name is refused before the work."""
    if path is None:
        yield lambda found: None
        return
    from neurospec.simulation.storage import writing

    with writing(path, count) as write:
        yield lambda found: write(found.as_result())


def _score_list(path: Path, column: str | None) -> "ScoreList":
    from neurospec.analysis.quality_agreement import checked_scores
    from neurospec.files import IMAGE_FORMATS
    from neurospec.stimuli import read_scores

    if path.suffix.lower() in IMAGE_FORMATS:
        raise InputError(f"{path} is an image, so name a second one to compare it with.")
    pairs = read_scores(path, column)
    checked_scores(pairs.scores)
    return pairs


def _rival(name: str, nodes: list[str]) -> str:
    from neurospec.analysis.quality.baselines import BASELINES

    if name not in nodes and name.upper() not in BASELINES:
        raise InputError(f"There is no node or baseline {name!r}.{suggestion(name, [*nodes, *BASELINES])}")
    return name if name in nodes else name.upper()


def _describe_comparison(model: str, found: "ImageComparison") -> Output:
    import numpy as np

    (top, bottom, left, right), (rows, columns) = found.region, found.reference.shape
    peaks = {
        name: np.add(np.unravel_index(energy.argmax(), energy.shape), (top, left)).tolist() if energy.any() else None
        for name, energy in found.maps.items()
    }
    covered = f"{rows}×{columns} pixels"
    if (bottom - top, right - left) != (rows, columns):
        covered = f"the central {bottom - top}×{right - left} of {covered} (--sampling whole takes all)"
    data = {
        "reference": found.reference.name,
        "distorted": found.distorted.name,
        "assumptions": {"reference": found.reference.assumptions, "distorted": found.distorted.assumptions},
        "region": found.region._asdict(),
        "distances": found.distances,
        "peaks": peaks,
        "baselines": found.baselines,
    }
    lines = ([name, value, ", ".join(map(str, peaks[name] or ()))] for name, value in found.distances.items())
    return data, [
        f"{model}: {covered}",
        table(["node", "distance", "largest at row, column"], lines),
        "PSNR {PSNR:.2f} dB, SSIM {SSIM:.4f}".format(**found.baselines),
    ]


def _describe_ratings(model: str, ratings: "Ratings", agreement: "Agreement", against: str) -> Output:
    from neurospec.analysis.quality_agreement import KINDS

    pairs, units = ratings.pairs, list(agreement.resamplings)[-1]
    intervals = {
        name: {kind: agreement.correlation(name, kind) for kind in KINDS}
        | {f"{kind}_difference": agreement.difference(name, against, kind) for kind in KINDS}
        for name in ratings.measures
    }
    data = {
        "score": pairs.name,
        "higher_is_better": agreement.higher_is_better,
        "resampled": units,
        "against": against,
        "correlations": {name: {k: v.as_dict() for k, v in found.items()} for name, found in intervals.items()},
        "pairs": {"reference": pairs.reference, "distorted": pairs.distorted, "score": pairs.scores},
        "measures": ratings.measures,
    }
    lines = (
        [
            name,
            *(found[kind].shown(".3f") for kind in KINDS),
            found["spearman_difference"].shown("+.3f") * (name != against),
        ]
        for name, found in intervals.items()
    )
    is_undefined = any(math.isnan(found[kind].value) for found in intervals.values() for kind in KINDS)
    direction = "better" if agreement.higher_is_better else "worse"
    return data, [
        f"{model}: {len(pairs)} pairs, where a higher {pairs.name} is {direction}",
        table(["measure", "Pearson", "Spearman", f"Spearman minus {against}'s"], lines),
        f"95% intervals, from resampling the {agreement.resamplings[units].units} {units}."
        + " They hold for these pictures only." * (units == "pairs")
        + "\nUndefined: the measure is constant, or is not finite for some pair." * is_undefined,
    ]
