"""The cost of each interaction, for each solver step and state variable, against the Wilson-Cowan network's.

    python benchmarks/interactions.py [IMAGE...]

Only the solve is timed, from the same `v1` responses, on one thread, as the least CPU time of several rounds.
A relaxation step evaluates the drift once and a Runge-Kutta step three times, so the table gives the cost of an
evaluation too, and that of a step against `wc` on the same solver.
"""

import sys
import time
from dataclasses import dataclass, field

import numpy as np

import neurospec
from neurospec.engine.backend import Settings
from neurospec.engine.dynamics import Route, Status
from neurospec.spec.library import shipped_specs
from neurospec_numpy.stepping import BOGACKI_SHAMPINE

PATCHES = 24
ROUNDS = 3
SHORTEST_ROUND = 0.3  # seconds


@dataclass
class Case:
    spec: str
    method: str | None = None
    seconds: list[float] = field(default_factory=list)

    def prepare(self, v1: np.ndarray) -> bool:
        model = neurospec.load(self.spec)
        node = list(model.spec.document.nodes)[-1]
        if not model.graph.nodes[node].drifts:
            return False
        plan = model.stream({"v1": v1}, node).plan
        self.backend, self.dynamics, self.inputs = plan.backend, plan.stages[-1].bound.dynamics, [v1[:, None]]
        self.settings = Settings(method=self.method, threads=1, compile=True)
        self.solve()  # compiles
        assert (self.solution.status == Status.DONE).all()
        self.is_relaxed = bool((self.solution.route == Route.RELAXATION).all())
        return True

    def solve(self) -> None:
        def work(_: slice) -> None:
            with np.errstate(all="ignore"):
                self.solution = self.backend.steady_state(self.dynamics, self.inputs, PATCHES, self.settings)

        self.backend.for_each(work, [slice(None)], self.settings)

    def time(self) -> None:
        start, repeats = time.process_time(), 0
        while time.process_time() - start < SHORTEST_ROUND:
            self.solve()
            repeats += 1
        self.seconds.append((time.process_time() - start) / repeats)

    @property
    def step(self) -> float:
        """Seconds for one step of one state variable."""
        return min(self.seconds) / self.solution.steps.sum() / self.dynamics.size

    @property
    def evaluation(self) -> float:
        return self.step / (1 if self.is_relaxed else len(BOGACKI_SHAMPINE.stages))


def main() -> None:
    base = neurospec.load("retina_v1_wc")
    v1 = base.simulate(base.stimuli(sys.argv[1:], PATCHES), "v1").arrays["v1"]
    names = [name for name, path in shipped_specs().items() if path.parent.name == "interactions"]
    cases = [Case("retina_v1_wc"), Case("retina_v1_wc", "adaptive"), *map(Case, ["retina_v1_wc_fitted", *names])]
    cases = [case for case in cases if case.prepare(v1)]
    for _ in range(ROUNDS):
        for case in cases:
            case.time()
    relaxed, integrated = cases[:2]
    print(
        "| Spec | Solver | States | Steps | ms a patch | ns a step and state | Step, × wc | Evaluation, × wc ", end=""
    )
    print("| Step, × wc on the same solver |\n|---|---|" + "---:|" * 7)
    for case in cases:
        ratios = (
            case.step / relaxed.step,
            case.evaluation / relaxed.evaluation,
            case.step / (relaxed if case.is_relaxed else integrated).step,
        )
        cells = [
            f"`{case.spec}`",
            "relaxation" if case.is_relaxed else "Runge-Kutta",
            str(case.dynamics.size),
            f"{case.solution.steps.mean():.0f}",
            f"{1e3 * min(case.seconds) / PATCHES:.2f}",
            f"{1e9 * case.step:.1f}",
            *(f"{ratio:.2f}" for ratio in ratios),
        ]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
