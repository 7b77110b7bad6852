"""Every command and call at one sample, the usual size and ten times that: python benchmarks/everything.py [NAME...]

Each figure comes from a new process. A command is timed from start to exit. A call is timed cold, with its imports
and loading, then warm. Where one sample means nothing, the smallest size that does is used. The images are
the bundled photographs.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import print_table

PREPARE = """
import time; start = time.perf_counter()
import json, neurospec
from pathlib import Path
model = neurospec.load({spec!r})
stimuli = model.stimuli([], {n}, dequantise=True) if {uses_stimuli} else None
def call():
    {call}
call()
cold, start = time.perf_counter() - start, time.perf_counter()
call()
print(json.dumps([cold, time.perf_counter() - start]))
"""
WC, ANALYSIS = "retina_v1_wc", "from neurospec.analysis"
FROM_SCENES = "{spec} --patches {n}"
# name: (spec, sizes, command, call)
JOBS = {
    "simulate": (
        WC,
        (1, 5700, 57000),
        f"simulate {FROM_SCENES} --keep wc --out out.nc",
        "for _ in model.stream(stimuli, 'wc'): pass",
    ),
    "simulate, colour": (
        "retina_v1_colour",
        (1, 256, 2560),
        f"simulate {FROM_SCENES} --keep wc",
        "model.simulate(stimuli, 'wc')",
    ),
    "simulate, three pixels": ("three_pixel", (1, 10**5, 10**6), f"simulate {FROM_SCENES}", "model.simulate(stimuli)"),
    "simulate, time course": (
        WC,
        (1, 8, 80),
        f"simulate {FROM_SCENES} --keep wc --time 10 --moments 11",
        "model.simulate(stimuli, 'wc', time=range(11))",
    ),
    "simulate, sparse code": (
        "sparse_coding",
        (1, 10**4, 10**5),
        f"simulate {FROM_SCENES}",
        "for _ in model.stream(stimuli): pass",
    ),
    "jacobian (log_det, stability)": (
        WC,
        (1, 4, 40),
        f"jacobian {FROM_SCENES}",
        "model.log_det('wc', stimuli), model.stability('wc', stimuli)",
    ),
    "inverse, with its simulation": (
        WC,
        (1, 32, 320),
        None,
        "model.inverse('dn', model.simulate(stimuli, 'dn', precision='double'))",
    ),
    "calibrate": (
        WC,
        (8, 500, 5000),
        f"calibrate {FROM_SCENES} --dry-run",
        f"{ANALYSIS}.calibration import calibrate; calibrate(model, stimuli)",
    ),
    "compare": (
        WC,
        (1, 100, 1000),
        f"compare {FROM_SCENES}",
        f"{ANALYSIS}.comparison import compare; compare(model, stimuli)",
    ),
    "info delta-t": (
        "three_pixel",
        (500, 20000, 200000),
        f"info delta-t {FROM_SCENES} --node dn",
        "model.delta_t('dn', stimuli)",
    ),
    "info tc": (
        "three_pixel",
        (500, 10000, 100000),
        f"info tc {FROM_SCENES} --samples {{n}}",
        f"{ANALYSIS}.redundancy import along_layers; along_layers(model, stimuli, samples={{n}})",
    ),
    "info mi": (
        WC,
        (50, 200, 2000),
        f"info mi {FROM_SCENES} --node v1",
        f"{ANALYSIS}.neighbours import neighbour_maps; neighbour_maps(model, stimuli, ['v1'])",
    ),
    "info marginals": (
        WC,
        (8, 200, 2000),
        f"info marginals {FROM_SCENES} --node wc",
        f"{ANALYSIS}.marginals import pooled_marginals; pooled_marginals(model, stimuli, ['wc'])",
    ),
    "quality (pairs)": (
        WC,
        (5, 6, 60),
        "quality {spec} pairs.csv --node wc",
        f"{ANALYSIS}.quality import measure_pairs; measure_pairs(model, 'pairs.csv', 'wc')",
    ),
    "learn (updates)": (
        "sparse_coding",
        (1, 150, 1500),
        "learn {spec} --updates {n} --out learned.nc --overwrite",
        "neurospec.learning.learn(model, updates={n})",
    ),
    "dictionary": ("sparse_coding", (200, 2000, 20000), f"dictionary {FROM_SCENES}", None),
    "sweep (points)": (
        WC,
        (2, 10, 100),
        "sweep {spec} --patches 32 --vary dn.beta=1..8:{n} --measure mismatch --checkpoints kept",
        f"{ANALYSIS}.sweep import sweep; patches = model.stimuli([], 32);"
        "sweep(model, {{'dn.beta': range(1, {n} + 1)}}, ['mismatch'], patches)",
    ),
    "fit": (
        "three_pixel",
        (100, 2000, 20000),
        f"fit {FROM_SCENES} --node wc --free wc.alpha --match dn --steps 10",
        f"{ANALYSIS} import fitting;fitting.fit(model, ['wc.alpha'], fitting.Match('wc', 'dn', stimuli), steps=10)",
    ),
    "simulate, filter bank": (
        "v1_energy",
        (1, 1000, 10**4),
        f"simulate {FROM_SCENES}",
        "model.simulate(stimuli, model.graph.names[-1])",
    ),
    "simulate, pairwise": (
        "local_histogram_equalisation",
        (1, 4, 16),
        f"simulate {FROM_SCENES}",
        "model.simulate(stimuli)",
    ),
    "simulate, ORGaNICs": ("organics", (1, 8, 80), f"simulate {FROM_SCENES}", "model.simulate(stimuli)"),
    "simulate, noise and delays (trials)": (
        "wilson_cowan_network",
        (1, 100, 1000),
        "simulate {spec} --time 200 --trials {n} --keep regions",
        "model.simulate(None, 'regions', time=200, trials={n})",
    ),
    "simulate, movie (seconds)": (
        "adapting_retina",
        (1, 3, 30),
        "simulate {spec} grating:drift=2,frame_rate=30,duration={n} --keep bipolar",
        "model.simulate(model.stimuli('grating:drift=2,frame_rate=30,duration={n}'), 'bipolar', time='frames')",
    ),
    "bifurcate": (
        "wilson_cowan_oscillator",
        (1,),
        "bifurcate {spec} --vary populations.P=0.6:2.4",
        "neurospec.continuation(model, 'populations.P', (0.6, 2.4))",
    ),
    "threshold (patterns)": (
        "standard_observer",
        (1, 10, 100),
        None,
        "import numpy as np;"
        "neurospec.lab.thresholds(model, [f'gabor:frequency={{f}}' for f in np.geomspace(1, 20, {n})])",
    ),
    "probe (units)": (
        WC,
        (1, 8),
        "probe {spec} --node wc --sample {n}",
        "neurospec.lab.probe(model, 'wc', sample={n})",
    ),
    "vjp": (WC, (1, 100, 1000), None, "import numpy as np; model.vjp('wc', stimuli, np.ones(({n}, 10025)))"),
    "synthesise, metamer (side)": (
        "on_off",
        (40, 128, 256),
        "synthesise metamer {spec} --size {n}",
        "neurospec.synthesis.metamer(model, 'lgn', model.stimuli(count=1, shape=({n}, {n})).array()[0])",
    ),
}
INSTANT = [
    "--help",
    "list",
    "schema",
    f"check {WC}",
    f"graph {WC}",
    "new mine",
    "jacobian --symbolic",
    f"derive {WC}",
    f"simulate {WC}",
]


def measured(arguments: list[str], folder: str) -> tuple[float, float, str]:
    """Seconds, peak megabytes and output."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=output, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        took = time.perf_counter() - start
        output.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(arguments)} failed:\n{output.read()}")
        return took, usage.ru_maxrss / 1024, output.read()


def rows(names: list[str]):
    for name in names:
        spec, sizes, command, call = JOBS[name]
        for n in sizes:
            with tempfile.TemporaryDirectory() as folder:
                if "quality" in name:  # in another process, since a child's peak memory starts from this one's
                    measured([str(Path(__file__).resolve().with_name("images.py")), str(n)], folder)
                values, row = {"spec": spec, "n": n}, [name, f"{n:,}", "", "", "", "", ""]
                if command:
                    took, memory, _ = measured(["-m", "neurospec", *command.format(**values).split()], folder)
                    row[2:4] = took, round(memory)
                if call:
                    _, memory, printed = measured(
                        [
                            "-c",
                            PREPARE.format(
                                call=call.format(**values), uses_stimuli=bool(re.search(r"[ (]stimuli", call)), **values
                            ),
                        ],
                        folder,
                    )
                    row[4:] = *json.loads(printed.splitlines()[-1]), round(memory)
            yield row


if __name__ == "__main__":
    if not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            runs = {"import typer, for comparison": ["-c", "import typer"]}
            runs |= {f"`{line}`": ["-m", "neurospec", *line.split()] for line in INSTANT}
            print_table(["command", "s", "MB"], ([name, *measured(run, scratch)[:2]] for name, run in runs.items()))
    chosen = [name for name in JOBS if not sys.argv[1:] or name.startswith(tuple(sys.argv[1:]))]
    print_table(["job", "size", "command (s)", "MB", "call, cold (s)", "warm (s)", "MB"], rows(chosen))
