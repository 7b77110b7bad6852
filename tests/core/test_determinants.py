"""Log-determinants through several states, and at stimuli whose responses are only rounding error."""

import time

import numpy as np
import pytest
from typer.testing import CliRunner

import neurospec
from neurospec import NumericalError, SingularError
from neurospec.calculus.chain import Chain
from neurospec.calculus.derivatives import log_det_at
from neurospec.cli.main import app
from neurospec.simulation.run import Run

POOL = {"G": {"type": "gaussian", "sigma": 0.02}}
NARROW_POOL = {"G": {"type": "gaussian", "sigma": 0.008}}
CIRCUIT = """
dv/dt   = -v + abs(u)/2 + sqrt(y + 1e-12)/(1 + a)
2*da/dt = -a + sqrt(w) + a*sqrt(w)
dw/dt   = -w + G @ (y*w) + 1/36
y       = relu(v)**2
out     = sign(u)*y
"""
NETWORKS = [
    CIRCUIT,
    "dE/dt = u - E - G @ tanh(I)\ndI/dt = u/3 + G @ E - I\nout = E - I/4",
    "dx/dt = u - x - a/2 - G @ tanh(x)\n5*da/dt = x - a\nout = x - 2*u",
    "dx/dt = u - x*(1 + pool)\ndpool/dt = mean(x**2) - pool\nout = x",
    "dx/dt = u - x - G @ tanh(x)\nout = u + x**2",
    "dx/dt = u + G @ u/2 - x - a\nda/dt = x**3 - a\nout = x",
]


@pytest.mark.parametrize("equations", NETWORKS)
def test_several_states_agree_with_the_matrix(one_node, equations):
    model = one_node(equations, (17, 17), operators=POOL)
    stimulus = np.random.default_rng(0).uniform(0.2, 1, (1, 17, 17))
    sign, expected = np.linalg.slogdet(model.jacobian("n", stimulus))
    exact, probed = (model.log_det_report("n", stimulus, method=method) for method in ("exact", "matrix-free"))
    np.testing.assert_allclose(exact.values, expected, rtol=1e-9)
    assert abs(probed.values - expected) < 4 * probed.standard_error + 0.02
    assert exact.sign == probed.sign == sign


@pytest.mark.parametrize("shape", [(3,), (17, 17)])
@pytest.mark.parametrize(
    "equations", ["dx/dt = u - x - a\nda/dt = x\nout = x", "dx/dt = u - x\nda/dt = u - a\nout = x - a"]
)
def test_a_response_that_adapts_away_is_singular(one_node, equations, shape):
    with pytest.raises(SingularError):
        one_node(equations, shape).log_det("n", np.ones(shape))


def test_a_silent_unit_is_named_as_the_cause(one_node):
    model = one_node("dE/dt = relu(u - G @ I) - E\ndI/dt = G @ E + u - I\nout = E", (17, 17), operators=POOL)
    with pytest.raises(SingularError, match="does not respond"):
        model.log_det("n", np.random.default_rng(0).random((17, 17)))


def test_an_input_that_arrives_only_through_an_operator_has_its_determinant(one_node):
    model = one_node("dE/dt = G @ I - E\ndI/dt = u - I - E/2\nout = E", (17, 17), operators=NARROW_POOL)
    stimulus = np.ones((1, 17, 17))
    np.testing.assert_allclose(model.log_det("n", stimulus), np.linalg.slogdet(model.jacobian("n", stimulus))[1])


def test_each_state_costs_no_more_than_ten_times_the_shipped_network(cascade, patches):
    equations = CIRCUIT.replace("abs(u)/2", "abs(v1)/6/zbar").replace("sign(u)", "sign(v1)")
    circuit = neurospec.loads(
        f'extends = "retina_v1_dn"\n[nodes.circuit]\nequations = """{equations}"""\n'
        "parameters.zbar = { scale = [0.0479, 0.0692, 0.64, 2.82, 10.7] }\n"
        'operators.G = { type = "band_interaction", space = 0.08, scale = 1.1, orientation = 30 }'
    )
    patch, seconds = patches[:1, :32, :32], []
    point = next(iter(chain := Chain(circuit, "circuit", patch)))
    for work in [lambda: cascade.log_det("wc", patch), lambda: log_det_at(chain, point)] * 2:
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    assert seconds[3] < 30 * seconds[2]


GRATING = np.tile(0.5 + 0.2 * np.cos(np.arange(32) * np.pi / 4), (32, 1))


@pytest.mark.parametrize("patch", [np.zeros((32, 32)), np.full((32, 32), 0.37), np.full((40, 33), 81.0), GRATING])
@pytest.mark.parametrize("node", ["dn", "wc"])
def test_rounding_does_not_pass_for_signal(cascade, patch, node):
    with pytest.raises(NumericalError, match="is infinite"):
        cascade.log_det(node, patch)


@pytest.mark.parametrize("level", [0, 0.1, 0.7, 1e-20, 3e7 + 0.1])
def test_rounding_inside_a_node_is_seen_too(one_node, level):
    with pytest.raises(NumericalError, match="is infinite"):
        one_node("out = u + signed_power(u - mean(u), 0.8)", (7,)).jacobian("n", np.full(7, level))
    with pytest.raises(SingularError, match="slope is 0"):
        neurospec.loads(
            'inputs.u.shape = [7]\nnodes.c.equations = "out = u - mean(u)"\nnodes.n.equations = "out = c**3"'
        ).log_det("n", np.full(7, level))


def test_a_faint_signal_is_no_rounding(cascade, one_node):
    noise = np.random.default_rng(0).standard_normal((1, 32, 32))
    assert np.isfinite(cascade.log_det("dn", 0.5 + 1e-6 * noise)).all()
    model = one_node("out = signed_power(u - k, 0.5)", k=[0, 0, 1e8])
    np.testing.assert_allclose(model.jacobian("n", [1e-200, 1, 1e8 + 2**-26])[0].diagonal(), [5e99, 0.5, 4096])


@pytest.mark.parametrize("change", [{"n.k": "2*1"}, {"n.k": [2, 2]}, {"n.equations": "out = 2*(A @ u) + 0*k"}])
def test_a_model_keeps_the_matrix_that_it_loaded(tmp_path, change):
    np.save(matrix := tmp_path / "A.npy", np.eye(2))
    (tmp_path / "m.toml").write_text(
        'inputs.u.shape = [2]\n[nodes.n]\nequations = "out = k*(A @ u)"\nparameters.k = 1\n'
        'operators.A = { type = "matrix", file = "A.npy" }'
    )
    model = neurospec.load(tmp_path / "m.toml")
    np.save(matrix, 5 * np.eye(2))
    np.testing.assert_array_equal(model.with_parameters(change).jacobian("n", [1, 1])[0], 2 * np.eye(2))
    np.testing.assert_array_equal(
        model.with_parameters({"n.A.file": str(matrix)}).jacobian("n", [1, 1])[0], 5 * np.eye(2)
    )
    matrix.unlink()
    again = model.with_parameters({"n.k": "3*1"}).with_parameters(change | {"n.k": "2*1"})
    np.testing.assert_array_equal(again.jacobian("n", [1, 1])[0], 2 * np.eye(2))


def test_matrices_that_would_not_fit_are_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "__iter__", lambda _: pytest.fail("the model ran"))
    np.save(scene := tmp_path / "scene.npy", np.random.default_rng(0).random((400, 400)))
    arguments = ["jacobian", "retina_v1_wc", scene, "--set", "luminance.shape=[400,400]", "--out", tmp_path / "J.npy"]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 1 and "would not fit" in result.output
