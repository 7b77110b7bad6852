"""Fitting for the most transmitted information that a given mean response allows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import NonlinearConstraint, minimize

from neurospec.analysis.fitting.data import PARTS, Change, Samples, fixed_fields, paired_changes
from neurospec.analysis.fitting.parameters import Coordinates
from neurospec.errors import InputError, NumericalError, option
from neurospec.information.estimate import BIT, Estimate
from neurospec.model import Model
from neurospec.simulation.feed import from_arrays
from neurospec.transmission.bounds import Transmitted, transmitted, trials
from neurospec.transmission.nodes import channel_of
from neurospec.transmission.noise_law import noise_law, without_noise

FEWEST_SAMPLES = 64
MOST_NUMBERS = 30
LIKELIHOODS = 2**22  # for each evaluation
FIRST_STEP, LAST_STEP = 0.5, 0.005  # a count moves in steps, so much smaller ones would follow chance
OVERSPENT = 0.005  # the share by which the mean response may exceed its limit
HEADROOM = 1.0  # bits between the information and the most that the stimuli can show


@dataclass
class Transmission:
    """The objective of transmitting the most information through a noisy node, with a limit on its mean response.

    The search uses no gradients, so it does not need JAX. It can move up to 30 numbers.

    Args:
        node: a node whose noise is Gaussian or Poisson. The free parameters may be in it or before it.
        stimuli: anything that `Model.simulate` takes. `fit` divides them into training and held-out scenes.
        mean_response: the limit on the absolute value of each unit's expected response, averaged over the stimuli and
            the units. By default, it is that average before the fit.
        units: the indices of the units to read, in the flattened node. By default, all of them.

    Example:
        >>> import numpy as np
        >>> from neurospec import loads
        >>> from neurospec.analysis.fitting import fit
        >>> model = loads('''
        ... inputs.light.shape = [1]
        ... nodes.spikes.equations = "out = poisson(top * light)"
        ... nodes.spikes.parameters.top = 2
        ... ''')
        >>> light = np.random.default_rng(0).uniform(size=(400, 1))
        >>> found = fit(model, "spikes.top", Transmission("spikes", light, mean_response=5))  # doctest: +SKIP
        >>> round(found.measures["mean response"]["training"].after, 1), found.verdict  # doctest: +SKIP
        (5.0, 'better')
    """

    node: str
    stimuli: Any
    mean_response: float | None = None
    units: Sequence[int] | None = None
    larger_is_better = True

    def __str__(self) -> str:
        return f"transmit the most through {self.node}, at a mean response of at most {self.limit:.4g}"

    def prepare(self, model: Model, keys: Collection[str], held_out: float, seed: int) -> None:
        """Split the data, and simulate what the parameters leave alone."""
        if self.mean_response is not None and not 0 < self.mean_response < np.inf:
            raise InputError(f"The mean response must be above 0, not {self.mean_response:g}.")
        self.law, self.seed = noise_law(model, self.node), seed
        self.samples = Samples(without_noise(model, self.node), self.stimuli, [self.node], held_out, seed)
        self.split = self.samples.split
        self.split.require(FEWEST_SAMPLES, "Transmitted information")
        channel = channel_of(self.law, self.samples.of(PARTS[0]), self.units)
        self.limit = self.mean_response or float(abs(channel.means).mean())
        fixed = fixed_fields(model, keys, [self.node], self.samples.of(PARTS[0]))
        self.feed = from_arrays(fixed.arrays, fixed.spaces.__getitem__)

    def search(
        self, coordinates: Coordinates, steps: int, advance: Callable[[int], None]
    ) -> tuple[np.ndarray, int, str]:
        """By quadratic models of the values, since a count has no gradient. Every evaluation has the same draws."""
        size = len(coordinates.low)
        if size > MOST_NUMBERS:
            raise InputError(f"A fit for transmitted information moves at most {MOST_NUMBERS} numbers, not {size}.")

        @lru_cache(None)
        def evaluate(vector: tuple[float, ...]) -> tuple[float, float]:
            advance(1)
            law = replace(self.law, mean=self.law.mean.with_parameters(coordinates.values(np.array(vector))))
            try:
                channel = channel_of(law, self.feed, self.units)
            except (NumericalError, InputError):  # the second, as for a rate below 0
                return 0.0, 1.0  # no information, and over the limit
            nats = channel.log_ratios(*trials(channel, self.seed, LIKELIHOODS))[0].mean()
            return -float(nats), float(np.log(abs(channel.means).mean() / self.limit + 1e-9))

        most = 2 * size + 1 + steps * (size + 1)
        found = minimize(
            lambda vector: evaluate(tuple(vector))[0],
            np.zeros(size),
            method="COBYQA",
            bounds=np.c_[coordinates.low, coordinates.high],
            constraints=NonlinearConstraint(lambda vector: evaluate(tuple(vector))[1], -np.inf, 0),
            options={
                "initial_tr_radius": FIRST_STEP,
                "final_tr_radius": LAST_STEP,
                "feasibility_tol": OVERSPENT,
                "maxfev": most,
            },
        )
        if evaluate(tuple(found.x))[1] > OVERSPENT:
            raise InputError(
                f"The search found no values that bring the mean response down to {self.limit:g}. Free a gain too."
            )
        return found.x, evaluate.cache_info().misses, "unfinished" if found.nfev >= most else "converged"

    def measure(self, model: Model) -> dict[str, tuple[Transmitted, Estimate]]:
        """The information, from other draws than the search had, and the mean response."""
        found, law = {}, noise_law(model, self.node)
        for part in PARTS:
            channel, groups = channel_of(law, self.samples.of(part), self.units), self.samples.groups(part)
            information = transmitted(channel, groups, self.seed + 1, likelihoods=4 * LIKELIHOODS)
            if information.bits > np.log(len(channel)) / BIT - HEADROOM:
                raise InputError(
                    f"{self.node!r} tells nearly all of {len(channel)} stimuli apart, so no gain could show. "
                    f"Use more {option('stimuli', 'of them, with --patches')}, or a few neighbouring units, with "
                    f"{option('units=...', '--unit')}."
                )
            found[part] = information, Estimate.of_mean(abs(channel.means).mean(axis=1), method="mean", groups=groups)
        return found

    def compare(self, before: Any, after: Any) -> dict[str, dict[str, Change]]:
        def changes(place: int, scale: float) -> dict[str, Change]:
            old, new = ({part: measured[part][place] for part in PARTS} for measured in (before, after))
            return paired_changes(self.samples, old, new, scale)

        return {"information, at least, bits": changes(0, 1.0), "mean response": changes(1, BIT)}
