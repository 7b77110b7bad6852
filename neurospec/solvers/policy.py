"""Which solvers a system gets, and in what order. Every backend follows this one policy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.solvers.balance import Balance
from neurospec.solvers.chains import Chain
from neurospec.solvers.contraction import Contraction, find_contraction
from neurospec.solvers.course import Course
from neurospec.solvers.descent import Descent
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.exponential import ExponentialIntegrator
from neurospec.solvers.methods import BOGACKI_SHAMPINE, DORMAND_PRINCE, EULER, Rosenbrock
from neurospec.solvers.mixing import Anderson
from neurospec.solvers.relaxation import Relaxation
from neurospec.solvers.settings import Settings
from neurospec.solvers.settling import Settling
from neurospec.solvers.solver import Solver
from neurospec.solvers.stability import Stability
from neurospec.spec import schema

SMALL_SYSTEM = 64  # up to this many states, following closely in double precision costs little more than loosely
DENSE_SIZE, LARGEST_DENSE_SIZE = 300, 2048  # up to which an implicit step inverts the Jacobian
MAX_EULER_STEPS = 10**7
LONGEST_HISTORY = 2**26  # steps times delayed states

# By the precision that was asked for: the residual at which a state is steady, and the accuracy of a time step.
DESCENT_TOLERANCE = {np.float32: 2e-5, np.float64: 1e-11}
RELAXATION_TOLERANCE = {np.float32: 5e-5, np.float64: 1e-10}
MIXING_TOLERANCE = {np.float32: 2e-5, np.float64: 1e-10}
ROUGH_TOLERANCE = {np.float32: 2e-5, np.float64: 1e-9}  # for Euler's steps, and steps in single precision
SETTLING_TOLERANCE = {np.float32: 1e-9, np.float64: 1e-11}
# By the precision of the steps themselves.
STEP_ACCURACY = {np.float32: 1e-6, np.float64: 1e-8}
NOISY_ACCURACY = 1e-3  # of a variance
KINK_ACCURACY = 1e-6  # each passage of a kink must be located this closely
IMPLICIT_ACCURACY = {True: 1e-6, False: 1e-5}  # with a matrix and without. The step that is taken is an order closer


@dataclass(frozen=True)
class Policy:
    """`is_traced` is for a caller that must compile every solver, needed or not, and in one precision."""

    settings: Settings
    is_traced: bool = False

    def for_steady_state(self, dynamics: Dynamics) -> Iterator[Chain]:
        """From the quickest to the surest. Each takes the samples that those before it declined."""
        if dynamics.node.delays:
            if self.settings.method == "descent":
                raise InputError(f"Node {dynamics.node.name!r} has delays, so it descends no cost.")
        elif self.settings.method == "descent":
            yield from self._descending(dynamics, any_minimum=True)
        elif self.settings.method is None:
            yield from self._shortcuts(dynamics)
        yield from self._closely(dynamics)

    def _shortcuts(self, dynamics: Dynamics) -> Iterator[Chain]:
        if Descent.takes(dynamics):
            yield from self._descending(dynamics, any_minimum=False)
        elif Relaxation.takes(dynamics):
            tolerance = self._tolerance(RELAXATION_TOLERANCE, dynamics)
            for each in filter(Relaxation.takes, self._precisions(dynamics)):
                yield [each.prepared(Relaxation, tolerance)]
        elif dynamics.size > SMALL_SYSTEM:
            yield from self._loosely(dynamics)

    def _descending(self, dynamics: Dynamics, any_minimum: bool) -> Iterator[Chain]:
        node = dynamics.node
        if any_minimum and not set(node.states) <= set(node.costs):
            raise InputError(f"The method 'descent' needs dx/dt = -gradient(cost, x), which node {node.name!r} lacks.")
        for each in self._precisions(dynamics):
            if any_minimum or Descent.takes(each):
                yield [each.prepared(Descent, self._tolerance(DESCENT_TOLERANCE, each), any_minimum)]

    def _closely(self, dynamics: Dynamics) -> Iterator[Chain]:
        step, exact = self.settings.step, dynamics if self.is_traced else dynamics.in_double
        is_rough = step is not None or exact.arrays.dtype is np.float32
        tolerance = self._tolerance(ROUGH_TOLERANCE if is_rough else SETTLING_TOLERANCE, dynamics)
        if step is not None or dynamics.node.delays:
            method, accuracy = (EULER, 0.0) if step else (DORMAND_PRINCE, _step_accuracy(exact))
            for capacity in self._capacities(exact):
                yield [exact.prepared(Settling, method, accuracy, step, tolerance, np.inf, capacity)]
            return
        implicit = self._implicit_method(dynamics)
        patience = np.inf if implicit is None else 400 if dynamics.size <= SMALL_SYSTEM else 2000
        yield [exact.prepared(Settling, DORMAND_PRINCE, _step_accuracy(exact), None, tolerance, patience)]
        if implicit is not None:
            # If there is only one steady state, the path to it does not matter.
            accuracy = 1e-2 if dynamics.proof else IMPLICIT_ACCURACY[implicit.is_dense]
            yield [exact.prepared(Settling, implicit, accuracy, None, tolerance, np.inf)]

    def _loosely(self, dynamics: Dynamics) -> Iterator[Chain]:
        biases = (100, 1) if len(dynamics.node.states) == 1 and not self.is_traced else (1,)
        attempts: list[tuple[int, bool]] = [(bias, False) for bias in biases]
        if dynamics.is_large:  # bounds from an operator's structure come first, unless it has had to be measured
            attempts.insert(int(dynamics.has_prepared(find_contraction, *attempts[0])), (biases[0], True))
        for inhibition_bias, by_structure in attempts:
            if (contraction := dynamics.prepared(find_contraction, inhibition_bias, by_structure)) is not None:
                yield self._contracting(dynamics, contraction)
            elif not by_structure:
                return

    def _contracting(self, dynamics: Dynamics, contraction: Contraction) -> Chain:
        balance = dynamics.prepared(Balance, contraction)
        chain: list[Solver] = [dynamics.prepared(ExponentialIntegrator, balance)]
        chain.append(dynamics.prepared(Anderson, balance, self._tolerance(MIXING_TOLERANCE, dynamics)))
        return chain if contraction.proves_stability else [*chain, dynamics.prepared(Stability, balance)]

    def for_time_course(self, dynamics: Dynamics, end: float) -> Iterator[Chain]:
        step, tolerance = self.settings.step, self.settings.tolerance
        if step is not None and end > MAX_EULER_STEPS * step:
            raise InputError(f"Reaching time {end:g} in steps of {step:g} takes over {MAX_EULER_STEPS:,}.")
        # Single precision cannot place a switch in time closely enough. Noisy steps are too rough to gain from double.
        is_small = dynamics.size <= SMALL_SYSTEM and not dynamics.node.white_noises
        if (is_small or dynamics.node.uses_time) and not self.is_traced:
            dynamics = dynamics.in_double
        if dynamics.node.delays or dynamics.node.white_noises:
            accuracy = tolerance or (NOISY_ACCURACY if dynamics.node.white_noises else _step_accuracy(dynamics))
            for capacity in self._capacities(dynamics):
                yield [dynamics.prepared(Course, EULER if step else DORMAND_PRINCE, accuracy, step, False, capacity)]
            return
        is_single, implicit = dynamics.arrays.dtype is np.float32, self._implicit_method(dynamics)
        method = EULER if step else BOGACKI_SHAMPINE if is_single and not self.is_traced else DORMAND_PRINCE
        yield [dynamics.prepared(Course, method, tolerance or _step_accuracy(dynamics), step, implicit is not None)]
        if implicit is not None:
            accuracy = tolerance or IMPLICIT_ACCURACY[implicit.is_dense]
            yield [dynamics.in_double.prepared(Course, implicit, accuracy, None, False)]

    def _capacities(self, dynamics: Dynamics) -> list[int]:
        """How many steps of the past to keep. A sample that needs more starts again with the next."""
        node, step = dynamics.node, self.settings.step
        if not node.delays:
            return [0]
        if not node.white_noises and dynamics.forces.can_stick:
            raise InputError(
                f"Node {node.name!r} has both delays and a jump in its drift at which a unit can stick, as "
                "-sign(x) does. Round the jump off, as in tanh(x/0.01)."
            )
        if step and any(((lag > 0) & (lag < step * (1 - 1e-9))).any() for lag in dynamics.lags):
            raise InputError(f"A fixed step of {step:g} is longer than a delay of node {node.name!r}. Shorten it.")
        first = 2 ** int(np.clip(16 - np.log2(dynamics.size), 6, 10 if self.is_traced else 8))
        delayed = sum(dynamics.scope.space(state).size for state in {delay.state for delay in node.delays.values()})
        most = max(first, 2 ** int(np.log2(LONGEST_HISTORY / delayed)))
        return [first] if self.is_traced else sorted({min(first * 8**k, most) for k in range(6)})

    def _precisions(self, dynamics: Dynamics) -> Iterator[Dynamics]:
        """Rounding may be all that stands in a solver's way, so what fails in single is tried again in double."""
        yield dynamics
        if not self.is_traced and dynamics.arrays.dtype is np.float32:
            yield dynamics.in_double

    def _tolerance(self, defaults: Mapping[Any, float], dynamics: Dynamics) -> float:
        return self.settings.tolerance or defaults[dynamics.arrays.dtype]

    def _implicit_method(self, dynamics: Dynamics) -> Rosenbrock | None:
        if self.is_traced or self.settings.method in ("adaptive", "euler"):
            return None
        # Iteration suits a kernel, but an explicit matrix may be as ill-conditioned as it likes.
        kinds = (getattr(operator, "spec", None) for operator in dynamics.node.operators.values())
        has_matrix = any(isinstance(kind, schema.Matrix) and not kind.channels for kind in kinds)
        return Rosenbrock(is_dense=dynamics.size <= (LARGEST_DENSE_SIZE if has_matrix else DENSE_SIZE))


def _step_accuracy(dynamics: Dynamics) -> float:
    return KINK_ACCURACY if dynamics.forces.can_stick else STEP_ACCURACY[dynamics.arrays.dtype]
