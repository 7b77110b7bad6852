import inspect

import numpy as np
import pytest

from neurospec.compiler.elementwise import operate
from neurospec_numpy.unit_loops import OPERATIONS, UnitLoop, _Steps

VALUES = [0, 1, -1, 0.3, -2.5, 1e-42, 3e38, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("units", [3, 8, 333])
def test_a_loop_gives_what_numpy_does_for_any_number_and_length(dtype, units):
    rng = np.random.default_rng(units)
    shapes = (4, 1, 2 * units), (1, 3, 2 * units), (4, 3, 1)
    operands = [rng.choice(VALUES, shape).astype(dtype)[..., ::2] for shape in shapes]
    counts = {name: len(inspect.signature(getattr(_Steps, name)).parameters) - 1 for name in sorted(OPERATIONS)}
    steps = [(name, range(count)) for name, count in counts.items()]
    results = np.full((len(steps), 2, 4, 3, units), 7, dtype)
    UnitLoop(steps, range(3, 3 + len(steps)), [True, True, False], dtype)(*results[:, 0], *operands)
    for (name, count), (found, beyond) in zip(counts.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = operate(np, name, *operands[:count])
        np.testing.assert_array_equal(found, np.broadcast_to(expected, found.shape), name)
        assert (beyond == 7).all()
