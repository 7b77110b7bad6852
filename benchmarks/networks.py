"""Noisy, delayed networks against Brian 2, PyRates and neurolib, and small time courses against SciPy's LSODA.

    python -m venv peers && peers/bin/pip install brian2 pyrates neurolib "numpy<2.3"
    python benchmarks/networks.py --peers peers/bin/python

The peers have their own environment, since Brian 2.9 does not import with NumPy 2.4. Brian needs a C++ compiler.

Each tool runs a batch of `wilson_cowan_network` on the same cores, after compiling, and keeps E at every millisecond.
It takes its longest step that divides a millisecond and leaves three statistics of E within 1% of a fine reference: the
mean, the variance, and the mean squared change in a millisecond. neurospec takes its loosest such tolerance.
The reference is Heun's method in plain NumPy. `--derive` finds it and the steps again, and prints them as stored here.
The printed bias is that of the timed trials, so it can pass 1% by chance. neurolib runs in double precision, which is
all that it has, and the others in single.
"""

import argparse
import json
import math
import os
import runpy
import subprocess
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
from common import print_table, seconds
from network_peers import timed_rounds
from scipy.integrate import odeint, solve_ivp

import neurospec
from neurospec.spec.library import shipped_specs

HERE = Path(__file__).resolve().parent
PLAIN = runpy.run_path(str(HERE.parent / "tests" / "oracles" / "wilson_cowan_network.py"))
SPEC = "wilson_cowan_network"
DURATION, TRANSIENT = 500, 50  # ms
BIAS = 0.01
COURSE_ERROR = 1e-5
TRIALS = {8: 1024, 80: 128}  # by the number of regions
# These take a time in proportion to the trials, so they are timed on a part of the batch.
PARTS = {"neurolib, Euler": 1 / 32, "PyRates, Euler": 1 / 8, "PyRates, Heun": 1 / 4}
REFERENCE_STEPS, COMMON_STEPS = 20, 10  # in a millisecond
BEST_TOOLS = ["neurospec", "Brian 2, midpoint", "PyRates, Heun", "neurolib, Euler"]
EULER_TOOLS = ["neurospec, Euler", "Brian 2, Euler", "PyRates, Euler", "neurolib, Euler"]

# What `--derive` found. A fineness is the steps in a millisecond, or for neurospec one over the root of the tolerance.
REFERENCE = {
    8: [[0.11473, 0.0094659, 0.0018614], [4.2006e-05, 6.0245e-06, 1.3368e-06]],
    80: [[0.11707, 0.0098785, 0.0019568], [3.7666e-05, 5.2543e-06, 1.1471e-06]],
}
FINENESS = {
    8: {"neurospec": 5, "Brian 2, midpoint": 5, "PyRates, Heun": 4, "neurolib, Euler": 143},
    80: {"neurospec": 5, "Brian 2, midpoint": 5, "PyRates, Heun": 4, "neurolib, Euler": 145},
}


def statistics(excitation):
    """Each statistic's value, and its standard error over the trials."""
    settled = excitation[:, TRANSIENT:].astype(float)
    terms = settled, (settled - settled.mean()) ** 2, np.diff(settled, axis=1) ** 2
    by_trial = np.array([term.mean(axis=(1, 2)) for term in terms])
    return by_trial.mean(axis=1), by_trial.std(axis=1, ddof=1) / len(settled) ** 0.5


def run_neurospec(regions, trials, cores, rounds, **settings):
    model = neurospec.load(SPEC, set={"regions.units": regions})
    simulate = partial(model.simulate, None, "regions", trials=trials, threads=cores, **settings)
    simulate(time=[1])
    times = np.arange(1, DURATION + 1)
    return timed_rounds(lambda turn: [simulate(time=times, seed=turn).arrays["regions"][0]], rounds)


def run_peer(python, **job):
    """The least time of a round, E, and the tool's version."""
    parameters = tomllib.loads(shipped_specs()[SPEC].read_text("utf-8"))["nodes"]["regions"]["parameters"]
    text = json.dumps(job | {"parameters": parameters, "duration": DURATION})
    one_thread_each = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        command = [python, HERE / "network_peers.py"]
        subprocess.run(command, input=text, text=True, cwd=folder, env=one_thread_each, check=True)
        with np.load(Path(folder) / "result.npz") as result:
            return float(result["seconds"]), result["excitation"], str(result["version"])


def measure(tool, regions, fineness, options, rounds, part):
    """The tool's name and setting, its ms a trial, and its worst relative bias with the standard error of that."""
    cores = options.cores
    share = math.ceil(TRIALS[regions] * options.scale * part / cores)
    if tool == "neurospec":
        tolerance = fineness and fineness**-2.0
        setting = f"tolerance {tolerance:.2g}" if tolerance else "defaults"
        least, excitation = run_neurospec(regions, share * cores, cores, rounds, tolerance=tolerance)
    elif tool == "neurospec, Euler":
        setting = f"1/{fineness} ms"
        least, excitation = run_neurospec(regions, share * cores, cores, rounds, method="euler", step=1 / fineness)
    else:
        job = {"tool": tool, "weights": PLAIN["ring"](regions).tolist(), "steps_per_ms": fineness}
        least, excitation, version = run_peer(options.peers, share=share, cores=cores, rounds=rounds, **job)
        tool, setting = tool.replace(",", f" ({version}),"), f"1/{fineness} ms"
    (values, errors), (expected, expected_errors) = statistics(excitation), np.array(REFERENCE[regions])
    biases, errors = values / expected - 1, np.hypot(errors, expected_errors) / expected
    worst = abs(biases).argmax()
    return tool, setting, 1e3 * least / (share * cores), biases[worst], errors[worst]


def least_fineness(tool, regions, options):
    def bias_at(fineness):
        _, setting, _, bias, error = measure(tool, regions, fineness, options, rounds=1, part=1)
        print(f"# {regions} regions, {tool}, {setting}: {bias:+.2%} ± {error:.2%}", flush=True)
        return abs(bias)

    if tool in EULER_TOOLS:  # the bias is in proportion to the step, and quicker to measure at a long one
        return math.ceil(COMMON_STEPS * bias_at(COMMON_STEPS) / BIAS)
    return next(fineness for fineness in range(3, 50) if bias_at(fineness) <= BIAS)


def derive(tools, options):
    for regions in options.regions:
        trials = round(2 * TRIALS[regions] * options.scale)
        fine = PLAIN["excitation"](PLAIN["ring"](regions), DURATION, REFERENCE_STEPS, trials)
        REFERENCE[regions] = [[float(f"{number:.5g}") for number in row] for row in statistics(fine)]
        FINENESS[regions] |= {tool: least_fineness(tool, regions, options) for tool in tools}
    print(f"REFERENCE = {REFERENCE}\nFINENESS = {FINENESS}\n")


def compare(title, regions, settings, options):
    print(f"{regions} regions, {TRIALS[regions] * options.scale:g} trials, {options.cores} cores: {title}\n")

    def rows():
        first = None
        for tool, fineness in settings:
            name, setting, cost, bias, error = measure(tool, regions, fineness, options, 5, PARTS.get(tool, 1))
            first = first or cost
            yield name, setting, f"{bias:+.2%} ± {error:.2%}", cost, cost / first

    print_table(["Tool", "Setting", "Worst bias", "ms a trial", "× the first"], rows())


def networks(options):
    def available(tools):
        return [tool for tool in tools if options.peers or tool.startswith("neurospec")]

    if options.derive:
        derive(available(BEST_TOOLS), options)
    for regions in options.regions:
        chosen = [(tool, FINENESS[regions][tool]) for tool in available(BEST_TOOLS)]
        compare("equal accuracy", regions, [*chosen, ("neurospec", None)], options)
        compare("one Euler step", regions, [(tool, COMMON_STEPS) for tool in available(EULER_TOOLS)], options)


def oscillator(_, state):
    def response(drive, slope, threshold):
        return 1 / (1 + math.exp(-slope * (drive - threshold))) - 1 / (1 + math.exp(slope * threshold))

    e, i = state.tolist()
    change_e = -e + (1 - e) * response(16 * e - 12 * i + 1.25, 1.3, 4)
    change_i = -i + (1 - i) * response(15 * e - 3 * i, 2, 3.7)
    return change_e / 8, change_i / 8


def lorenz(_, state):
    x, y, z = state.tolist()
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def van_der_pol(_, state):
    x, y = state.tolist()
    return y, 100 * (1 - x * x) * y - x


def small_systems():
    """Each one's name, its model, whose output is the first state, the same drift in Python, its start and duration."""

    def node(*equations, **initial):
        starts = ", ".join(f"{name} = {value}" for name, value in initial.items())
        text = "\n".join([*equations, "out = x"])
        return neurospec.loads(f'[nodes.system]\nequations = """{text}"""\ninitial = {{ {starts} }}')

    yield "`wilson_cowan_oscillator`", neurospec.load("wilson_cowan_oscillator"), oscillator, [0, 0], 1000
    model = node("dx/dt = 10*(y - x)", "dy/dt = x*(28 - z) - y", "dz/dt = x*y - 8/3*z", x=1, y=1, z=1)
    yield "Lorenz", model, lorenz, [1, 1, 1], 15
    yield "Van der Pol, stiff", node("dx/dt = y", "dy/dt = 100*(1 - x*x)*y - x", x=2), van_der_pol, [2, 0], 200


def at_equal_error(solve, expected):
    """The ms and the error at the loosest tolerance, in half decades, that is right to `COURSE_ERROR` of the range."""
    for tolerance in 10 ** -np.arange(4, 14, 0.5):
        error = abs(solve(tolerance) - expected).max() / np.ptp(expected)
        if error <= COURSE_ERROR:
            first = seconds(partial(solve, tolerance))
            return 1e3 * min([first] + [seconds(partial(solve, tolerance)) for _ in range(6 * (first < 0.3))]), error
    raise RuntimeError(f"No tolerance gives an error of {COURSE_ERROR}.")


def time_course(name, model, drift, start, duration):
    times, (node,) = np.linspace(0, duration, 201), model.graph.names

    def own(tolerance):
        return model.simulate(None, node, time=times, tolerance=tolerance, precision="double").arrays[node].ravel()

    def by_odeint(tolerance):
        return odeint(drift, start, times, tfirst=True, rtol=tolerance, atol=tolerance, mxstep=10**6)[:, 0]

    def by_solve_ivp(tolerance, method="LSODA"):
        return solve_ivp(drift, (0, duration), start, method, times, rtol=tolerance, atol=tolerance).y[0]

    expected = by_solve_ivp(1e-13, "DOP853")
    found = [at_equal_error(solve, expected) for solve in (own, by_odeint, by_solve_ivp)]
    return name, duration, *(f"{cost:.3g} ({error:.0e})" for cost, error in found), found[0][0] / found[1][0]


def time_courses():
    print(f"One time course, in ms (and its error), where no kept value is out by {COURSE_ERROR:g} of the range\n")
    header = ["System", "Duration", "neurospec", "LSODA, `odeint`", "LSODA, `solve_ivp`", "neurospec / `odeint`"]
    print_table(header, (time_course(*system) for system in small_systems()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=os.path.abspath, help="a Python with the peers; without it they are left out")
    parser.add_argument("--only", choices=["networks", "courses"])
    parser.add_argument("--regions", type=int, nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trials")
    parser.add_argument("--derive", action="store_true", help="find the reference and each tool's step again")
    options = parser.parse_args()
    if options.only != "courses":
        networks(options)
    if options.only != "networks":
        time_courses()


if __name__ == "__main__":
    main()
