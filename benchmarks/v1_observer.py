"""Fit v1_observer to ModelFest and Foley's dipper, cross-validate it, and draw the fit.

Run `python benchmarks/v1_observer.py FOLDER TASK`. FOLDER holds the data sets, as for `neurospec score --data`.

    fit          prints the values that specs/v1_observer.toml holds, with the errors
    exponent     the same, with the exponent of the normalisation free too
    standard     the same folds for standard_observer, on ModelFest alone
    details      simulations a threshold, and castleCSF study by study
    figure FILE  the shipped specs against the data
"""

import sys
import time
from pathlib import Path

import numpy as np
from common import print_table
from matplotlib.figure import Figure

import neurospec
from neurospec import lab
from neurospec.lab.observer_data import decibels
from neurospec.lab.psychophysics import find_thresholds
from neurospec.lab.scoring import people
from neurospec.lab.scoring.subject import Subject
from neurospec.plots import style

FOLDS, STEPS = 5, 15
SENSITIVITY = ["filtered.gain", "filtered.high", "filtered.shape", "filtered.loss", "filtered.low"]

# No search starts from the shipped values, which have seen the rows that a fold leaves out.
# The filter starts as the standard observer's, and the rest at round numbers.
START = {
    "dn.coarseness": 1,
    "dn.H.space": 0.15,
    "dn.H.scale": 0.7,
    "dn.H.orientation": 30,
    "observer.aperture": 0.8,
    "observer.exponent": 2,
    "observer.criterion": 10,
}
BOUNDS = {"dn.H.orientation": (10, 180), "dn.H.scale": (0.2, 5)}  # beyond these, the weights hardly change


def subject_of(spec: str) -> Subject:
    model = neurospec.load(spec)
    return Subject(model, model.graph.judged, {"precision": "single", "threads": 1})


def files(*names: str) -> list[Path]:
    folder = sys.argv[1]
    return [next(Path(folder).rglob(name), None) or sys.exit(f"{folder} holds no {name}.") for name in names]


def conditions(subject: Subject) -> dict[str, people.Thresholds]:
    return {
        "ModelFest": people.modelfest(subject, *files("modelfest_data.csv", "stimuli.npz")),
        "dipper": people.dipper(subject, *files("foley_contrast_masking_data_gabor.json")),
    }


def fit(spec: str, start: dict[str, float], with_dipper: bool = True, folds: int = FOLDS, steps: int = STEPS) -> None:
    subject, began, data = subject_of(spec), time.process_time(), []
    for name, rows in conditions(subject).items():
        if with_dipper or name != "dipper":
            data.append(lab.threshold_data(name, subject.observer, rows.shown, rows.measured, offset=name == "dipper"))
    bounds = {key: BOUNDS[key] for key in BOUNDS.keys() & start.keys()}
    how = {"folds": folds, "steps": steps, "intervals": "curvature", "accuracy": lab.THRESHOLD_ACCURACY}
    found = lab.fit_function(start, data, bounds, **how)
    numbers = ([key, f"{one.value:.4g}", one.low, one.high] for key, one in found.parameters.items())
    print_table(["Number", "Value", "95% from", "to"], numbers)
    errors = ([name, one.rms, found.held_out[name].rms if folds else ""] for name, one in found.fitted.items())
    print_table(["Data", "Fitted, dB", "Held out, dB"], errors)
    for name, one in found.held_out.items():
        print(f"Held-out errors of {name}:", *(one.predicted - one.observed).round(2))
    print(f"Converged: {found.converged}. At bounds: {found.at_bounds}.")
    print(f"{found.evaluations} predictions in {time.process_time() - began:.0f} s of CPU time.")


def details() -> None:
    for spec in ("standard_observer", "v1_observer"):
        subject = subject_of(spec)
        print(spec)
        for name, rows in conditions(subject).items():
            tests, masks = (
                find_thresholds(subject.observer, rows.shown).simulations,
                rows.shown.distinct_comparisons()[0],
            )
            print(f"{name}: {(tests.sum() + len(masks)) / len(tests):.1f} simulations a threshold")
        table = people.castle_rows(*files("data_aggregated.csv", "backgrounds.csv", "color_directions.csv"))
        table = table[table["luminance"].between(*people.DAYLIGHT)]
        errors = table.assign(error=people.castle_differences(subject, table)[0]).groupby("dataset")["error"]
        studies = ([name, len(error), error.mean(), error.std(ddof=0)] for name, error in errors)
        print_table(["castleCSF's study", "Rows", "Mean error, dB", "Spread, dB"], studies)
        print(f"With an offset for each study: {(errors.obj - errors.transform('mean')).std(ddof=0):.2f} dB\n")


@style.styled
def figure() -> Figure:
    drawn = Figure(figsize=(10, 3.8))
    left, right = drawn.subplots(1, 2, width_ratios=(2, 1))
    for spec in ("standard_observer", "v1_observer", "v1_observer_wc"):
        subject = subject_of(spec)
        modelfest, dipper = conditions(subject).values()
        masks = dipper.shown.masks.max(axis=(1, 2))
        wrong, wrong_on_mask = (people.errors(subject, rows)[0] for rows in (modelfest, dipper))
        left.plot(np.arange(1, 44), decibels(modelfest.measured) + wrong, ".-", linewidth=0.8, label=spec)
        right.plot(masks, decibels(dipper.measured) + wrong_on_mask - wrong_on_mask.mean(), ".-")
    circles = {"color": "black", "marker": "o", "fillstyle": "none", "linestyle": "none"}
    left.plot(np.arange(1, 44), decibels(modelfest.measured), label="people", **circles)
    right.plot(masks, decibels(dipper.measured), **circles)
    left.set(title="ModelFest", xlabel="stimulus", ylabel="threshold contrast (dB)")
    right.set(title="Foley's dipper, each model with one offset", xlabel="contrast of the mask")
    style.log_axis(right, "x")
    left.legend(ncols=2)
    return drawn


if __name__ == "__main__":
    standard = {key: float(value) for key, value in neurospec.load("standard_observer").parameters.items()}
    match sys.argv[2:]:
        case ["fit"]:
            fit("v1_observer", {key: standard[key] for key in SENSITIVITY} | START)
        case ["exponent"]:
            fit("v1_observer", {key: standard[key] for key in SENSITIVITY} | {"dn.gamma": 1.8} | START)
        case ["standard"]:
            free = [*SENSITIVITY, "observer.aperture", "observer.exponent"]
            fit("standard_observer", {key: standard[key] for key in free}, with_dipper=False)
        case ["details"]:
            details()
        case ["figure", path]:
            style.save(figure(), path)
        case _:
            sys.exit(__doc__)
