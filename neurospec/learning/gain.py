"""Bringing a code's coefficients to equal variance, without changing what it codes.

A prior sees each coefficient as a/sigma. So a basis can be lengthened, which shrinks its coefficient, while its own
sigma shrinks as much. Under one sigma for all, a longer basis is penalised less, and displaces its neighbours.
"""

import numpy as np

from neurospec.learning.coder import Coder

SCALE = "sigma"
LONGEST = 4.0  # and a quarter is the shortest


def equalising_lengths(variance: np.ndarray) -> np.ndarray:
    """For unit bases whose coefficients have this variance. One that never responds stays as it is."""
    sizes = np.sqrt(variance, dtype=float)
    typical = np.exp(np.log(sizes[sizes > 0]).mean()) if sizes.any() else 1.0
    return np.where(sizes > 0, np.clip(sizes / typical, 1 / LONGEST, LONGEST), 1)


def lengthened(coder: Coder, factors: np.ndarray) -> Coder:
    """The same code in other units."""
    key = f"{coder.node.name}.{SCALE}"
    scales = {"unit": (coder.model.parameters[key] / factors).tolist()}
    return coder.changed({key: scales, f"{coder.operator}.values": (coder.dictionary * factors).astype(np.float32)})


def at_unit_length(coder: Coder) -> Coder:
    """Undo `lengthened`, so that another dictionary can take this one's place. Any other coder stays as it is."""
    key, given = f"{coder.node.name}.{SCALE}", coder.model.numbers.get(f"{coder.operator}.values")
    if (scales := coder.model.parameters.get(key)) is None or given is None or given.values is None:
        return coder
    lengths = np.linalg.norm(given.values, axis=0)
    if scales.shape != lengths.shape or not np.allclose(scales * lengths, scales[0] * lengths[0], 1e-4, 0):
        return coder
    common = float(f"{np.mean(scales * lengths):.6g}")
    return coder.changed({key: common, f"{coder.operator}.values": coder.dictionary / lengths})


def has_scale(coder: Coder) -> bool:
    """Whether the cost sees the coefficients only through the dictionary and as a/sigma, with one sigma for all."""
    scale = coder.model.parameters.get(f"{coder.node.name}.{SCALE}")
    if scale is None or scale.ndim:
        return False
    rng, (pixels, bases) = np.random.default_rng(0), coder.dictionary.shape
    patches, factors = rng.standard_normal((8, pixels)), rng.uniform(0.5, 2, (bases,))
    code = scale * rng.standard_normal((8, bases)) * np.geomspace(0.1, 10, 8)[:, None]
    with np.errstate(all="ignore"):
        costs = coder.cost_of(patches, code), lengthened(coder, factors).cost_of(patches, code / factors)
    return bool(np.allclose(*costs, 1e-6, 0))
