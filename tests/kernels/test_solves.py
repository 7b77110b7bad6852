"""Whole solves as kernels, against the interpreter."""

import _thread
import gc
import threading
import time
import weakref

import numpy as np
import pytest

import neurospec
from neurospec.errors import DivergenceError, NumericalError
from neurospec_numpy import running


def assert_same(model, stimuli, kernels_run, rtol, **options):
    plain = model.simulate(stimuli, compile=False, **options)
    assert not kernels_run
    quick = model.simulate(stimuli, compile=True, **options)
    assert kernels_run
    for name, values in plain.arrays.items():
        np.testing.assert_allclose(quick.arrays[name], values, rtol=0, atol=rtol * abs(values).max(), err_msg=name)


@pytest.mark.parametrize("spec", ["retina_v1_wc", "excitatory_inhibitory", "retina_v1_colour", "on_off", "v1_energy"])
def test_a_shipped_plan_is_one_kernel(spec, kernels_run):
    model = neurospec.load(spec)
    assert_same(model, model.stimuli(count=5), kernels_run, 1e-4)
    assert kernels_run == [5]


def test_an_edit_whose_end_point_is_tested_for_stability_is_one_kernel_too(kernels_run):
    edit = "dx/dt = e - alpha*x - W @ y\n0.5*dy/dt = f(x) - y"
    model = neurospec.load("retina_v1_wc", set={"wc.equations": edit})
    assert_same(model, model.stimuli(count=4), kernels_run, 1e-4, keep="wc")
    assert kernels_run == [4]


@pytest.mark.parametrize(
    ("equations", "options"),
    [
        ("dx/dt = -x + u*(1 < t < 1.1) + sin(t)", {"time": 3}),
        ("dx/dt = -1e5*(x - y)\ndy/dt = u - x**3\nout = y", {"time": 3}),
        ("dx/dt = -1e5*(x - y)\ndy/dt = u - x**3\nout = y", {}),
        ("dx/dt = u - x - 0.5*tanh(x(t - 1))", {}),
        ("dx/dt = u - x(t - 0.5) + 0.3*x*white_noise()", {"time": [1, 2], "trials": 3}),
        ("dx/dt = u - 0.8*sign(x) - x**3", {"time": [0.5, 4]}),
        ("dx/dt = u - x", {"time": [0.33, 1], "method": "euler", "step": 0.1}),
    ],
)
def test_each_solver_gives_the_interpreters_answer(one_node, kernels_run, equations, options):
    stimuli = np.random.default_rng(0).uniform(0.1, 2, (5, 3))
    assert_same(one_node(equations), stimuli, kernels_run, 1e-6, precision="double", **options)


def test_a_sample_does_not_depend_on_its_neighbours_in_a_vector_or_on_the_threads():
    model = neurospec.load("retina_v1_wc")
    patches = model.simulate(model.stimuli(count=21), "luminance").arrays["luminance"]
    whole = model.simulate(patches, "wc", compile=True, threads=2).arrays["wc"]
    np.testing.assert_array_equal(
        model.simulate(patches[::-3], "wc", compile=True, threads=1).arrays["wc"], whole[::-3]
    )


def test_samples_that_a_kernel_leaves_run_node_by_node_under_their_own_numbers(one_node):
    stimuli = np.full((40, 1), 0.5)
    stimuli[17] = 1e3  # which is stiff
    model = one_node("dx/dt = u**2*(y - x)\ndy/dt = 1 - y\nout = x", (1,))
    np.testing.assert_allclose(model.simulate(stimuli, compile=True).arrays["n"], 1, rtol=1e-5)
    with pytest.raises(DivergenceError, match="sample 17"):
        one_node("dx/dt = 1 + (u - 1)*x", (1,)).simulate(stimuli, compile=True)
    with pytest.raises(NumericalError, match=r"sample 17: .* negative number"):
        one_node("out = sqrt(1 - u)", (1,)).simulate(stimuli, compile=True)


def test_a_large_time_course_is_compiled_for_enough_samples_to_fill_a_vector(one_node, kernels_run):
    model, stimuli = one_node("dx/dt = u*y\ndy/dt = 1 - x\nout = x", (200,)), np.full((4, 200), 2.0)
    model.simulate(stimuli[:1], time=[1])
    assert not kernels_run
    x = model.simulate(stimuli, time=[100], precision="double").arrays["n"]
    assert kernels_run
    np.testing.assert_allclose(x, 1 - np.cos(100 * 2**0.5), atol=1e-5)


def test_ctrl_c_stops_a_kernel(one_node):
    model, options = one_node("dx/dt = -x + white_noise()", None), {"method": "euler", "step": 1e-3, "trials": 4000}
    model.simulate(time=[0.01], **options)
    began = time.monotonic()
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.simulate(time=[9000], **options)  # many minutes of work
    assert time.monotonic() - began < 60


@pytest.mark.parametrize("options", [{}, {"time": [1]}])
def test_a_kernel_goes_with_its_model(one_node, options):
    model = one_node("dx/dt = u - W @ x", W=np.eye(3))
    earlier = list(running._kernels)
    model.simulate(np.ones((2, 3)), compile=True, **options)
    kernels = [
        weakref.ref(kernel)
        for owner, known in running._kernels.items()
        if owner not in earlier
        for kernel in known.values()
    ]
    del model
    gc.collect()
    assert [kernel() for kernel in kernels] == [None]


@pytest.mark.parametrize("choice", [0, np.False_])
def test_whatever_equals_false_compiles_nothing(one_node, kernels_run, choice):
    one_node("dx/dt = u - x").simulate(np.ones((1, 3)), time=[1], compile=choice)
    assert not kernels_run
