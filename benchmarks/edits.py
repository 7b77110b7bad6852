"""What an edit of the cortical interaction costs, against the shipped Wilson-Cowan network.

    python benchmarks/edits.py [IMAGE...]

Each case is the whole cascade, from luminance to its steady state, with default settings and warm. Without images it
uses the bundled photographs. The error is the worst, over a few patches, against close integration in double precision.
"""

import sys

import numpy as np
from common import print_table, seconds

import neurospec
from neurospec.spec.library import shipped_specs

PATCHES, CHECKED, ROUNDS = 416, 2, 2
EDITS = [
    "dx/dt = -alpha*x + relu(e - W @ f(x))",
    "dx/dt = -alpha*x + f(e - W @ x)",
    "dx/dt = e/(1 + W @ f(x)) - alpha*x",
    "dx/dt = (1 - x/(50*xhat))*e - alpha*x - W @ f(x)",
    "dx/dt = e - alpha*x*(1 + W @ f(x))",
    "dx/dt = e - alpha*x - g*(x/xhat)*(W @ f(x))",
    "dx/dt = e - alpha*x - tanh(W @ f(x))",
    "dx/dt = e - alpha*x - W @ f(x) - 0.3*a\n10*da/dt = x - a",
    "dx/dt = e - alpha*x - W @ y\n0.5*dy/dt = f(x) - y",
]
# The solvers were not adjusted to these.
HELD_OUT = [
    "dx/dt = e - alpha*x - 3 * sigmoid(x/xhat - 1) * (W @ f(x))",
    "dx/dt = e*exp(-(W @ f(x))/(alpha*xhat)) - alpha*x",
    "dx/dt = e - alpha*x - 0.1*x*abs(x) - softplus(4 * W @ f(x))/4",
    "dx/dt = e/sqrt(1 + W @ (x**2/xhat)) - alpha*x",
    "dx/dt = s*e - alpha*x - W @ f(x)\n5*ds/dt = 1 - s - 0.2*s*relu(x)/xhat",
]


def cases() -> dict[str, neurospec.Model]:
    interactions = [name for name, path in shipped_specs().items() if path.parent.name == "interactions"]
    names = ["retina_v1_wc", "retina_v1_wc_fitted", *interactions]
    models = {name: neurospec.load(name) for name in names if not name.endswith("none")}
    for edit in (*EDITS, *HELD_OUT):
        models[edit.replace("\n", "; ")] = neurospec.load("retina_v1_wc", set={"wc.equations": edit})
    return models


def main() -> None:
    models = cases()
    patches = models["retina_v1_wc"].stimuli(sys.argv[1:], PATCHES, seed=12).array()
    nodes = {name: list(model.spec.document.nodes)[-1] for name, model in models.items()}
    results = {name: model.simulate(patches, nodes[name]) for name, model in models.items()}
    times = dict.fromkeys(models, np.inf)
    for _ in range(ROUNDS):
        for name, model in models.items():
            times[name] = min(times[name], seconds(lambda: model.simulate(patches, nodes[name])))  # noqa: B023

    def row(name: str) -> list[object]:
        model, node, result = models[name], nodes[name], results[name]
        close = model.simulate(patches[:CHECKED], node, method="adaptive", tolerance=1e-7).arrays[node]
        errors = np.linalg.norm(result.arrays[node][:CHECKED] - close, axis=1) / np.linalg.norm(close, axis=1)
        cost = [1e3 * times[name] / PATCHES, times[name] / times["retina_v1_wc"]]
        steps = float(result.reports[node]["steps"].mean())
        return [f"`{name}`", len(model.graph.nodes[node].states), steps, *cost, float(errors.max())]

    print_table(["Interaction", "States", "Steps", "ms a patch", "× `wc`", "Error"], map(row, models))


if __name__ == "__main__":
    main()
