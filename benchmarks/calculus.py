"""Matrix-free log-determinants against the dense ones at full scale: python benchmarks/calculus.py [IMAGE...]"""

import sys
from functools import partial

import numpy as np
from common import print_table, seconds

import neurospec

CASES = [
    ("dn", "as shipped", {}),
    ("wc", "as shipped", {}),
    ("dn", "16× as strong", {"dn.H": "16 * diag(ebar) @ G @ diag(1/ebar)"}),
    ("wc", "16× as strong", {"wc.equations": "dx/dt = e - alpha*x - 16 * W @ f(x)"}),
]


def rows(patches: dict[str, np.ndarray]):
    for node, strength, changes in CASES:
        model = neurospec.load("retina_v1_wc", set=changes)
        for contrast, patch in patches.items():
            found = model.log_det_report(node, patch)
            quick = min(seconds(partial(model.log_det, node, patch)) for _ in range(3))
            matrix, dense = model.jacobian(node, patch)[0], []
            slow = seconds(lambda matrix=matrix, dense=dense: dense.append(np.linalg.slogdet(matrix)[1]))
            error = found.values[0] - dense[0]
            yield [
                node,
                strength,
                contrast,
                found.interaction[0],
                error,
                found.standard_error[0],
                1e3 * quick,
                slow,
                slow / quick,
            ]


if __name__ == "__main__":
    drawn = neurospec.load("retina_v1_wc").stimuli(sys.argv[1:], 200, dequantise=True).array()
    ranked = drawn[np.argsort(drawn.std(axis=(1, 2)) / drawn.mean(axis=(1, 2)))]
    header = [
        "node",
        "interaction",
        "contrast",
        "its part (nats)",
        "error",
        "standard error",
        "ms",
        "slogdet (s)",
        "speed",
    ]
    print_table(header, rows({"lowest of 200": ranked[0], "median": ranked[100]}))
