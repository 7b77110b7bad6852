"""The options and the report of `neurospec fit --data`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli.output import progress, report, table
from neurospec.errors import InputError

if TYPE_CHECKING:
    from neurospec.lab.data_fitting import DataFit
    from neurospec.model import Model

Tables = Annotated[
    list[Path] | None,
    typer.Option(
        "--data",
        metavar="TABLE",
        help="Fit to this table of measured rates, counts, thresholds or choices. Repeat it for several.",
    ),
]
By = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="With --data: fit separately for each value of this column, such as each cell."
    ),
]
Where = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="With --data: fit only the rows that have this value.")
]
Rename = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=MEANING", help="With --data: say what a column holds, as in Michelson=contrast."),
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="With --data: ignore this column, and pool over its values.")
]
Offset = Annotated[
    list[Path] | None,
    typer.Option(metavar="TABLE", help="With --data: also fit a constant that is added to this table's predictions."),
]
Likelihood = Annotated[
    str | None,
    typer.Option(help="With --data: gaussian, poisson or binomial. By default, the measurement's heading decides."),
]
Harmonic = Annotated[
    str | None,
    typer.Option(help="With --data: predict the mean (F0) or the modulation (F1) over the pattern's phases."),
]
Folds = Annotated[
    int | None,
    typer.Option(min=0, help="With --data: the number of cross-validation folds, or 0 for none. By default, 5."),
]
Intervals = Annotated[
    str | None,
    typer.Option(
        help="With --data: take the intervals from the profile likelihood (profile, the default), or from the "
        "standard errors (curvature), which is quicker."
    ),
]
Starts = Annotated[
    int | None, typer.Option(min=1, max=1000, help="With --data: how many starting points to search from.")
]
DPrime = Annotated[
    float | None, typer.Option(help="With --data: the d′ at which the thresholds were measured. By default, 1.")
]
Alternatives = Annotated[
    int | None, typer.Option(min=2, help="With --data: the number of alternatives in a forced choice. By default, 2.")
]
Lapse = Annotated[
    float | None, typer.Option(help="With --data: the share of forced choices that were guesses. By default, 0.")
]

METHODS = {"gaussian": "least squares", "poisson": "Poisson likelihood", "binomial": "binomial likelihood"}


def pairs(option: str, given: list[str] | None) -> dict[str, str] | None:
    """From the option's texts KEY=VALUE."""
    found = {}
    for text in given or ():
        key, equals, value = (part.strip() for part in text.rpartition("="))
        if not equals or not key or key in found:
            raise InputError(f"--{option} takes COLUMN=VALUE, once for a column, not {text!r}.")
        found[key] = value
    return found or None


def fit_tables(model: "Model", free: Any, tables: list[Path], options: dict[str, Any]) -> dict[str, "DataFit"]:
    """The fits, each under the name of its group of rows."""
    from neurospec import lab

    places = [path.resolve() for path in tables]
    offsets = options.pop("offset", ())
    for path in (path for path in offsets if path.resolve() not in places):
        raise InputError(f"--offset names one of the tables of --data, and {path} is not among them.")
    by, options["offsets"] = options.pop("by", None), [places.index(path.resolve()) for path in offsets]
    with progress("Fitting", None) as advance:
        if by is None:
            return {"": lab.fit_data(model, free, tables, advance=advance, **options)}
        each = lab.fit_each(model, free, tables, by, advance=advance, **options)
    return {f"{by} {label}": found for label, found in each.items()}


def report_fits(name: str, fits: Mapping[str, "DataFit"], out: Path | None, plot: Path | None, as_json: bool) -> None:
    if plot:
        from neurospec.plots import style
        from neurospec.plots.data_fits import plot_data_fits

        style.save(plot_data_fits(fits), plot)
    data = {
        "model": name,
        "fits": [{"group": label or None} | _as_dict(fit) for label, fit in fits.items()],
        "out": out,
    }
    written = "\n".join(f"Wrote {path}" for path in (out, plot) if path)
    report(data, as_json, _heading(name, fits), _parameters(fits), _agreement(fits), _remarks(fits), written)


def _as_dict(fit: "DataFit") -> dict[str, Any]:
    found, tables = fit.estimates, {}
    for part in fit.data:
        name = part.measurements.name
        tables[name] = {key: getattr(part, key) for key in ("quantity", "predictor", "columns", "notes")} | {
            "likelihood": part.measurements.likelihood,
            "rows": len(part.measurements),
            "fitted": vars(found.fitted[name]),
            "held_out": vars(found.held_out[name]) if found.held_out else None,
        }
    parameters = {
        key: {"value": one.value, "low": one.low, "high": one.high, "standard_error": found.standard_errors[key]}
        for key, one in found.parameters.items()
    }
    rest = ("covariance", "dispersion", "folds", "evaluations", "converged", "unfinished_folds", "at_bounds")
    return {"parameters": parameters, "data": tables} | {key: getattr(found, key) for key in rest}


def _heading(name: str, fits: Mapping[str, "DataFit"]) -> str:
    lines = []
    for place, part in enumerate(next(iter(fits.values())).data):
        rows = sum(len(fit.data[place].measurements) for fit in fits.values())
        method = METHODS[part.measurements.likelihood]
        lines.append(f"{name}: {part.predictor}, fitted to {rows} rows of {part.measurements.name} by {method}.")
        lines.append(f"Columns: {', '.join(f'{heading} as {meaning}' for heading, meaning in part.columns.items())}.")
        notes = [fit.data[place].notes for fit in fits.values()]
        lines += [note for note in part.notes if all(note in others for others in notes)]
    return "\n".join(lines)


def _with_groups(fits: Mapping[str, "DataFit"], header: list[str], rows: list[list[Any]]) -> str:
    first = int("" in fits)
    return table(["", *header][first:], [row[first:] for row in rows])


def _parameters(fits: Mapping[str, "DataFit"]) -> str:
    rows = []
    for label, fit in fits.items():
        for key, (value, low, high) in fit.estimates.parameters.items():
            error = fit.estimates.standard_errors[key]
            remark = "not determined" * (error == float("inf")) or "at a bound" * (key in fit.estimates.at_bounds)
            rows.append([label, key, value, error, f"{low:.4g} to {high:.4g}", remark])
    return _with_groups(fits, ["parameter", "value", "standard error", "95% interval", ""], rows)


def _agreement(fits: Mapping[str, "DataFit"]) -> str:
    rows, header = [], ["data", "rows", "RMS error", "explained", "held-out RMS", "explained"]
    for label, fit in fits.items():
        for part in fit.data:
            name, found = part.measurements.name, fit.estimates
            scores = [scored[name] for scored in (found.fitted, found.held_out) if scored]
            what = f"{Path(name).name}: " * (len(fit.data) > 1) + part.quantity
            rows.append([label, what, len(part.measurements), *(n for one in scores for n in (one.rms, one.explained))])
    return _with_groups(fits, header[: len(rows[0]) - 1], rows)


def _remarks(fits: Mapping[str, "DataFit"]) -> str:
    lines = []
    for label, fit in fits.items():
        found, prefix = fit.estimates, f"{label}: " * bool(label)
        if not found.converged:
            lines.append(f"{prefix}The search did NOT reach an optimum. Try more --steps, or other starting values.")
        if found.unfinished_folds:
            lines.append(
                f"{prefix}In {found.unfinished_folds} of the {found.folds} folds, the search ran out of --steps."
            )
        if found.dispersion > 1.5 and not all(part.measurements.is_gaussian for part in fit.data):
            lines.append(
                f"{prefix}The rows scatter with {found.dispersion:.3g} times the variance of their likelihood. "
                "The intervals allow for that."
            )
    if not any(fit.estimates.folds for fit in fits.values()):
        lines.append("Nothing was held out, so these errors are smaller than those on new data would be.")
    return "\n".join(lines)
