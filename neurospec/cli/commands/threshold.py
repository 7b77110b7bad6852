"""`neurospec threshold`: the contrast at which a spec's observer just sees a pattern."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError

if TYPE_CHECKING:
    from neurospec.lab.threshold_table import ThresholdTable


@command("threshold")
def threshold(
    spec: o.Spec,
    patterns: Annotated[
        list[str],
        typer.Argument(
            help="The test patterns: named ones such as gabor:frequency=4, or .npy arrays of contrast in which 0 "
            "is the background."
        ),
    ],
    mask: Annotated[
        list[str] | None,
        typer.Option(
            help="A mask that is shown in both intervals, such as grating:contrast=0.2, or none. Repeat it for several."
        ),
    ] = None,
    pedestal: Annotated[
        list[str] | None,
        typer.Option(
            metavar="C,...", help="Pedestal contrasts, at which the test pattern itself is shown in both intervals."
        ),
    ] = None,
    background: Annotated[
        list[str] | None,
        typer.Option(metavar="L,...", help="Background luminances, relative to white. By default, 0.5."),
    ] = None,
    d_prime: Annotated[
        float, typer.Option(help="The d′ at threshold. A d′ of 1 is 76% correct with two alternatives.")
    ] = 1,
    psychometric: Annotated[
        bool,
        typer.Option("--psychometric", help="Also give the percentage correct at contrasts around each threshold."),
    ] = False,
    alternatives: Annotated[
        int, typer.Option(min=2, max=100, help="With --psychometric: the number of alternatives in the forced choice.")
    ] = 2,
    match: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN",
            help="Find the contrast that is as visible as this pattern, such as gabor:contrast=0.3, instead of a "
            "threshold.",
        ),
    ] = None,
    node: Annotated[
        str | None,
        typer.Option(
            help="The node whose responses decide. By default, the one that the spec's observer reads, or else the "
            "last."
        ),
    ] = None,
    criterion: Annotated[
        float | None,
        typer.Option(
            help="For a spec with no observer: the change in the node's responses, pooled over its units, that "
            "gives a d′ of 1."
        ),
    ] = None,
    exponent: Annotated[
        float | None, typer.Option(help="With --criterion: the exponent of the Minkowski pooling. By default, 2.")
    ] = None,
    backend: o.Backend = "numpy",
    precision: o.Precision = None,
    assignments: o.Set = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Predict the contrast at which a pattern is just seen.

    The pattern may be alone, on a pedestal or on a mask. Every combination is tried.
    """
    from neurospec.lab.observers import observer_of
    from neurospec.lab.threshold_table import combinations, tabulate
    from neurospec.lab.viewing import without_contrast

    model = o.load_model(spec, assignments)
    observer = observer_of(model, node, criterion, exponent, backend=backend, precision=precision, compile="long")
    masks = [None if name.strip().lower() == "none" else name for name in mask or ["none"]]
    levels = _numbers("pedestal", pedestal) or [0.0], _numbers("background", background) or [0.5]
    conditions = combinations(observer, patterns, masks, *levels)
    with progress("Searching", len(conditions)) as advance:
        reference = without_contrast(match) if match else None
        found = tabulate(observer, conditions, d_prime, reference, alternatives if psychometric else None, advance)
    if plot:
        from neurospec.plots import style
        from neurospec.plots.thresholds import plot_thresholds

        style.save(plot_thresholds(found), plot)
    aim = f"matches to {match}" if match else f"thresholds at d′ = {d_prime:g}"
    data = {"model": model.name, "observer": str(observer), "measure": found.measure}
    data |= {"reference": match} if match else {"d_prime": d_prime}  # type: ignore[dict-item]
    heading = f"{model.name}: {aim}, by {observer}."
    report(data | {"conditions": _rows(found)}, as_json, heading, *_summary(found), f"Wrote {plot}" if plot else "")


def _numbers(option: str, given: list[str] | None) -> list[float]:
    try:
        return [float(text) for text in o.names(given)]
    except ValueError:
        raise InputError(
            f"--{option} takes numbers between commas, as in 0.05,0.5, not {' '.join(given or ())}."
        ) from None


def _rows(found: "ThresholdTable") -> list[dict[str, Any]]:
    rows = []
    for n, condition in enumerate(found.conditions):
        row = condition._asdict() | {found.measure: found.contrasts[n], "simulations": found.simulations[n]}
        if curves := found.psychometric:
            points = {"contrast": curves.contrasts[n], "d_prime": curves.d_prime[n], "correct": curves.correct[n]}
            row["psychometric"] = {"alternatives": curves.alternatives} | points
        rows.append(row)
    return rows


def _summary(found: "ThresholdTable") -> list[str]:
    import numpy as np

    from neurospec.lab.threshold_table import PSYCHOMETRIC_RANGE

    usual = {"mask": None, "pedestal": 0, "background": 0.5}
    columns = ["pattern", *(key for key in usual if any(getattr(one, key) != usual[key] for one in found.conditions))]
    labels = [
        ["none" if getattr(one, key) is None else getattr(one, key) for key in columns] for one in found.conditions
    ]
    with np.errstate(divide="ignore"):
        decibels = 20 * np.log10(found.contrasts)
    rows = ([*label, c, round(level, 2)] for label, c, level in zip(labels, found.contrasts, decibels, strict=True))
    parts = [table([*columns, found.measure, "dB"], rows)]
    if np.isinf(found.contrasts).any():
        parts.append("inf: not reached at the highest contrast that can be shown.")
    if (found.contrasts == 0).any():
        parts.append("0: seen at any contrast, since the response jumps as soon as the pattern is there.")
    if curves := found.psychometric:
        heading = (
            f"Percent correct of {curves.alternatives} alternatives at multiples of the threshold, or at the limit:"
        )
        percent = ([*label, *(100 * row).round(1)] for label, row in zip(labels, curves.correct, strict=True))
        parts += [heading, table([*columns, *(f"×{factor:.2g}" for factor in PSYCHOMETRIC_RANGE)], percent)]
    return parts
