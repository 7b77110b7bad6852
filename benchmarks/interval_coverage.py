"""How often the 95% intervals of a fit to data hold the truth: a Naka-Rushton cell, with all four numbers free."""

import argparse

import numpy as np

from neurospec.lab import Measurements, fit_function

CONTRASTS = np.array([0, 0.031, 0.062, 0.125, 0.25, 0.5, 1])
TRUTH = {"top": 40.0, "c50": 0.25, "n": 2.0, "rest": 4.0}
START = {"top": 30.0, "c50": 0.3, "n": 1.5, "rest": 2.0}


def rates(values):
    drive = CONTRASTS ** values["n"]
    return values["rest"] + values["top"] * drive / (drive + values["c50"] ** values["n"])


def chances(values):
    return rates(values) / 60


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    draws = {
        "gaussian": lambda: Measurements("cell", rates, rng.normal(rates(TRUTH), 1.5)),
        "poisson": lambda: Measurements("cell", rates, rng.poisson(4 * rates(TRUTH)), "poisson", trials=4),
        "binomial": lambda: Measurements("cell", chances, rng.binomial(100, chances(TRUTH)), "binomial", trials=100),
    }
    for name, draw in draws.items():
        sets = [draw() for _ in range(runs)]
        for kind in ("profile", "curvature"):
            fits = [fit_function(START, data, {"rest": (-np.inf, np.inf)}, intervals=kind) for data in sets]
            held = [[fit.parameters[k].low <= TRUTH[k] <= fit.parameters[k].high for k in TRUTH] for fit in fits]
            print(f"{name:9}{kind:10}{np.mean(held):.1%}  by parameter: {np.mean(held, axis=0)}", flush=True)


if __name__ == "__main__":
    main()
