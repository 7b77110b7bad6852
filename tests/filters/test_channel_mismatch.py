"""Two banks whose channels differ."""

import numpy as np
import pytest

from neurospec.errors import SpecError

BANKS = {name: {"type": "gabor", "frequencies": [8], "orientations": [angle]} for name, angle in [("a", 0), ("b", 90)]}


def test_the_error_names_the_channels_and_its_advice_works(one_node):
    image = np.random.default_rng(0).random((1, 16, 16))

    def response(equations):
        banks = {name: bank for name, bank in BANKS.items() if f"{name} @" in equations}
        return one_node(equations, (16, 16), operators=banks).simulate(image).arrays["n"].ravel()

    with pytest.raises(SpecError, match=r"\['8 cpd 0 deg'\] and \['8 cpd 90 deg'\] do not fit together \(pick one"):
        response("out = a @ u + b @ u")
    picked = response("v = a @ u\nw = b @ u\nout = v['8 cpd 0 deg'] + w['8 cpd 90 deg']")
    np.testing.assert_allclose(picked, response("out = a @ u") + response("out = b @ u"), atol=1e-6)
