"""The measures of a model pass on the arguments that their signatures show."""

import inspect

import numpy as np
import pytest

import neurospec
from neurospec.analysis.gratings import grating_curves
from neurospec.analysis.marginals import pooled_marginals
from neurospec.analysis.neighbours import neighbour_maps
from neurospec.analysis.redundancy import along_layers, in_time
from neurospec.analysis.redundancy_comparison import compare
from neurospec.errors import InputError

SPEC = 'inputs.r.shape = [2]\nnodes.n.equations = "out = r**3"'
SAMPLES = np.random.default_rng(0).standard_normal((200, 2))


@pytest.mark.parametrize("measure", [along_layers, in_time, pooled_marginals, neighbour_maps, compare, grating_curves])
def test_every_argument_is_named_and_described(measure):
    parameters = inspect.signature(measure).parameters
    assert {"seed", "backend", "precision", "tolerance"} <= set(parameters)
    assert [
        name for name in parameters if f" {name}: " not in measure.__doc__ and f"`{name}`" not in measure.__doc__
    ] == []


@pytest.mark.parametrize("measure", [along_layers, pooled_marginals, neighbour_maps])
def test_settings_reach_the_simulation(measure):
    model = neurospec.loads(SPEC)
    for name in ("backend", "precision"):
        with pytest.raises(InputError, match="unheard_of"):
            measure(model, SAMPLES, "n", **{name: "unheard_of"})


def test_a_result_takes_the_defaults_but_no_other_settings():
    result = neurospec.loads(SPEC).simulate(SAMPLES)
    assert len(pooled_marginals(result, nodes="n", precision=None, compile=None)) == 2
    with pytest.raises(InputError, match="its own stimuli"):
        pooled_marginals(result, nodes="n", precision="double")


@pytest.mark.parametrize(
    ("measure", "name", "value"),
    [("delta_t", "samples", 100), ("delta_t", "tolerance", 1e-3), ("total_correlation", "wrt", "r")],
)
def test_a_comparison_refuses_the_arguments_of_the_other_measure(measure, name, value):
    node = neurospec.loads(SPEC), "n"
    with pytest.raises(InputError, match=f"{name} does not go with"):
        compare(node, node, SAMPLES, measure, **{name: value})
