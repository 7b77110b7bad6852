"""Where the full cascade's `centre_surround` loses stability, confirmed by simulating on either side.

Run it as `python benchmarks/bifurcation.py`. The simulations take Euler's steps, and use no Jacobian.
"""

import time

import numpy as np

import neurospec

KEY = "interaction.excitation"
EULER = {"method": "euler", "step": 0.5, "compile": False}


def simulated(model, stimulus, excitation, start, duration):
    changed = model.with_parameters({KEY: excitation, "interaction.initial.x": start})
    course = changed.simulate(stimulus, "interaction.x", time=[duration], precision="double", **EULER)
    return course.arrays["interaction.x"].ravel()


def first_bifurcation(model, name, stimulus):
    began = time.process_time()
    diagram = neurospec.continuation(model, KEY, (0.5, 2), stimulus=stimulus)
    row, branch = diagram.bifurcations.iloc[0], diagram.branches[0]
    print(f"{name}: {row.kind} at {row.value:.6f}, in {time.process_time() - began:.1f} s of CPU", flush=True)
    return row.value, branch.states["interaction.x"][branch.is_bifurcation][0]


def main():
    model = neurospec.load("centre_surround")
    patch = model.stimuli(count=1, seed=0).array()
    value, state = first_bifurcation(model, "a natural patch", patch)
    for offset in (-1e-4, 1e-4):
        moved = np.abs(simulated(model, patch, value + offset, state, 3000) - state).max()
        print(f"  at {offset:+g} from it, the state moves by up to {moved:.3f}", flush=True)

    black = np.zeros_like(patch)
    value, state = first_bifurcation(model, "black", black)
    push = 1e-2 * np.random.default_rng(0).normal(size=state.shape)
    for offset in (-5e-3, 5e-3):
        early = simulated(model, black, value + offset, push, 300)
        growth = np.linalg.norm(simulated(model, black, value + offset, early, 100)) / np.linalg.norm(early)
        print(f"  at {offset:+g} from it, a push changes by a factor of {growth:.3f} in 100 time constants", flush=True)


if __name__ == "__main__":
    main()
