"""`sum` pools within each channel, which surprises the writer of an observer."""

import re

import pytest

import neurospec
from neurospec import lab

SPEC = """
samples_per_degree = 8
inputs.luminance.shape = [8, 8]
nodes.cells.equations = "out = stack(weak=3*luminance, strong=4*luminance)"
[nodes.observer]
inputs.change = "cells"
"""


def test_the_refusal_of_several_channels_gives_a_remedy_that_works():
    with pytest.raises(neurospec.InputError, match="total @ sum") as refusal:
        lab.thresholds(neurospec.loads(SPEC + 'equations = "out = sqrt(sum(change**2))"'), "grating:frequency=0")
    operator = re.search(r"total = \{.*\}", str(refusal.value))[0]
    mended = neurospec.loads(SPEC + f'equations = "out = sqrt(total @ sum(change**2))"\noperators.{operator}')
    # Each of 64 pixels changes by half the contrast, and the gains pool to 5.
    assert lab.thresholds(mended, "grating:frequency=0") == pytest.approx([1 / (8 * 0.5 * 5)], rel=1e-3)
