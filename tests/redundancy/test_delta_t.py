import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import digamma

import neurospec
from neurospec import InputError, SingularError, stimuli
from neurospec.analysis.plane import delta_t_plane

SUBTRACT = 'operators.W = { type = "matrix", values = [[0, 0], [1, 0]] }'


def test_theory_and_rbig_agree_on_photographs(three_pixel):
    change = three_pixel.delta_t("dn", three_pixel.stimuli(count=40_000), rbig=True)
    assert change.bits == pytest.approx(change.rbig.bits, abs=0.03)
    assert change.bits == pytest.approx(change.marginal.bits + change.jacobian.bits)
    assert (change.resampled, change.folded, change.wrt, change.note) == ("7 scenes", 0, "frequency", "")


def test_theory_and_rbig_agree_on_van_hateren_scenes(three_pixel, shared):
    change = three_pixel.delta_t("dn", three_pixel.stimuli([shared / "data/vanhateren"], 40_000), rbig=True)
    assert change.bits == pytest.approx(change.rbig.bits, abs=0.03)


def test_a_normalisation_that_removes_a_known_amount(rng):
    """Gamma variables over a common one become independent when each is divided by 1 plus those before it."""
    ones = dict.fromkeys(("dn.k", "dn.b", "dn.left", "dn.right"), (1, 1, 1))
    model = neurospec.load("three_pixel", set=ones | {"dn.G.values": np.tri(3, k=-1).tolist()})
    energies = rng.gamma(4, size=(20_000, 3)) / rng.gamma(2, size=(20_000, 1))
    joint = stats.dirichlet([4, 4, 4, 2]).entropy() + 4 * (digamma(14) - digamma(2))
    truth = 3 * stats.betaprime(4, 2).entropy() - joint
    change = model.delta_t("dn", {"frequency": rng.choice([-1, 1], energies.shape) * energies ** (1 / 0.7)}, rbig=True)
    assert truth > 0.5
    assert change.nats == pytest.approx(truth, rel=0.03)
    assert change.rbig.nats == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize(
    "equations", ["dx/dt = abs(r) - x - W @ x\nout = sign(r) * x", "e = abs(r)\nout = sign(r) * (e - W @ e)"]
)
def test_a_folding_node_is_measured_by_its_sign_and_state(node, rng, equations):
    """The states are independent, and the second is negative half the time. The response alone is 1 bit off."""
    states = rng.normal([10, 0], [1, 0.3], (20_000, 2))
    inputs = rng.choice([-1, 1], states.shape) * states.cumsum(axis=1)
    change = node(equations, [2], SUBTRACT).delta_t("n", inputs, rbig=True)
    truth = 0.5 * np.log2(1 + 1 / 0.09)
    assert change.bits == pytest.approx(truth, abs=0.04)
    assert change.rbig.bits == pytest.approx(truth, rel=0.1)
    assert change.jacobian.bits == pytest.approx(0, abs=1e-9)
    assert change.folded == pytest.approx(0.25, abs=0.01)
    assert "sign and state" in str(change) and "folded" in change.as_dict()["note"]


def test_an_inverted_response_is_not_folded(node, rng):
    change = node("out = -sign(r) * abs(r)**0.5").delta_t("n", rng.normal(size=(500, 3)))
    assert change.folded == 0 and change.bits == pytest.approx(0, abs=1e-6)


def test_a_chain_adds_up(three_pixel):
    patches = three_pixel.stimuli(count=3000)
    parts = [three_pixel.delta_t(name, patches).bits for name in ("brightness", "frequency", "wc")]
    assert three_pixel.delta_t("wc", patches, wrt="luminance").bits == pytest.approx(sum(parts), abs=1e-6)


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_a_linear_map_of_gaussians(seed):
    rng = np.random.default_rng(seed)
    matrix = np.eye(4) + 0.3 * rng.normal(size=(4, 4))
    spec = "format = 1\n[inputs.r]\nshape = [4]\n[nodes.n]\nequations = 'out = A @ r'\n"
    model = neurospec.loads(spec + f"operators.A = {{ type = 'matrix', values = {matrix.tolist()} }}")
    change = model.delta_t("n", rng.normal(size=(4000, 4)))
    truth = np.linalg.slogdet(matrix)[1] - np.log(np.linalg.norm(matrix, axis=1)).sum()
    assert abs(change.bits - truth / np.log(2)) < 4 * change.standard_error < 0.3


@pytest.mark.parametrize("formula", ["sign(r) * abs(r)**0.6", "r / (0.5 + abs(r))", "r + r**3"])
def test_an_element_wise_map_removes_nothing_at_full_scale(formula):
    node = f"[nodes.n]\ninputs.r = 'v1'\nequations = 'out = {formula}'"
    model = neurospec.loads(f"format = 1\nextends = 'retina_v1_dn'\n{node}")
    change = model.delta_t("n", model.stimuli(count=120))
    assert abs(change.bits) < 2 * change.standard_error < 0.01 * change.units


@pytest.mark.parametrize("name", ["dn", "wc"])
def test_full_scale_jacobian_term_is_the_mean_log_det(cascade, name):
    patches = cascade.stimuli(count=40, dequantise=True)
    change = cascade.delta_t(name, patches, coupled_samples=20)
    assert change.jacobian.nats == pytest.approx(cascade.log_det(name, patches).mean(), abs=3)
    assert (change.folded > 0.01) == (name == "wc") and change.bits > 100


def test_pooling_bias_of_units_that_differ(node, rng):
    """Pooling U(1, 2) with U(3, 4) adds a bit to each. After the map they coincide, and pooling adds none."""
    model = node("out = r - shift", [2], "parameters.shift = [0, 2]")
    change = model.delta_t("n", rng.uniform([1, 3], [2, 4], (5000, 2)), pooling_bias=True)
    assert change.bits == pytest.approx(0, abs=0.01) and change.pooling_bias.bits == pytest.approx(2, abs=0.05)


def test_maps_that_are_not_one_to_one_are_refused(cascade, three_pixel, node, rng):
    patches = cascade.stimuli(count=40)
    with pytest.raises(SingularError, match="singular"):
        cascade.delta_t("contrast", patches)
    with pytest.raises(SingularError, match="1600 values and 'v1' has 10025"):
        cascade.delta_t("v1", patches)
    with pytest.raises(SingularError, match="one sign"):
        three_pixel.delta_t("wc.x", three_pixel.stimuli(count=100))
    for size in (3, 100):
        with pytest.raises(SingularError, match="one sign"):
            node("out = r**2", [size]).delta_t("n", rng.normal(size=(100, size)))
    after = SUBTRACT + "\n[nodes.after]\nequations = 'out = 2 * n'\n[nodes.both]\nequations = 'out = n + r'"
    model = node("out = sign(r) * (abs(r) - W @ abs(r))", [2], after)
    with pytest.raises(SingularError, match="'n' folds"):
        model.delta_t("after", rng.normal(size=(100, 2)), wrt="r")
    with pytest.raises(SingularError, match="also reads r"):
        model.delta_t("both", rng.normal(size=(100, 2)), wrt="n")


@pytest.mark.parametrize(
    ("response", "size"),
    [
        *((jump, size) for jump in ("r - sign(r)", "r - 0.3 * sign(r) * mean(abs(r))") for size in (3, 300)),
        *(("where(r > 1, r - 1, r)", 100), ("sign(r) * (abs(r) - 0.5 * (abs(r) > 1))", 100)),
        *(
            ("r - 1/r", 3),
            ("r - 1/r", 64),
            ("r - 1/r", 1000),
            ("x\ndx/dt = r - sign(r) - x", 100),
            ("r - r/abs(r)", 100),
            *(("x\ndx/dt = r - 1/r - x", size) for size in (64, 65, 300)),
            ("x\ndx/dt = sin(2 * r) / cos(2 * r) - x - y\ndy/dt = x - y", 70),
            ("sin(2 * r) / cos(2 * r)", 3),
        ),
    ],
)
def test_an_overlap_with_a_determinant_of_one_sign_is_refused(node, rng, response, size):
    with pytest.raises(SingularError, match="another input gives"):
        node(f"out = {response}", [size]).delta_t("n", rng.normal(size=(200, size)))


@pytest.mark.parametrize("side", [8, 9, 48])
@pytest.mark.parametrize("equations", ["dx/dt = r - x*(0.1 + G @ r**2)", "out = r/(0.1 + G @ r**2)"])
def test_a_pool_that_turns_the_map_back_is_refused_at_any_size(node, rng, equations, side):
    model = node(equations, [side, side], "operators.G = { type = 'mean' }")
    images = rng.uniform(0.05, 0.8, (50, 1, 1)) * rng.uniform(0.5, 1.5, (50, side, side))
    with pytest.raises(SingularError, match="one-to-one"):
        model.delta_t("n", images, dequantise=False, coupled_samples=20)


def test_a_large_linear_map_that_reverses_a_direction_is_measured(node, rng):
    change = node("out = r - 2*mean(r)", [2100]).delta_t("n", rng.normal(size=(60, 2100)), coupled_samples=20)
    assert abs(change.jacobian.bits) < 0.3


@pytest.mark.parametrize("size", [3, 100])
@pytest.mark.parametrize(("response", "mean"), [("r + sign(r)", 0), ("r - sign(r)", 9), ("tanh(r)", 0), ("1/r", 0)])
def test_a_map_that_is_one_to_one_over_the_samples_is_not_refused(node, rng, response, mean, size):
    change = node(f"out = {response}", [size]).delta_t("n", rng.normal(mean, size=(2000, size)))
    assert abs(change.bits / size) < 0.02


@pytest.mark.parametrize(("response", "low", "high"), [("sin(r)", 0, 1.55), ("r - sign(r)", 1.05, 3)])
def test_an_overlap_where_there_are_no_samples_does_not_count(node, rng, response, low, high):
    inputs = rng.choice([-1, 1], (2000, 3)) * rng.uniform(low, high, (2000, 3))
    assert abs(node(f"out = {response}").delta_t("n", inputs).bits) < 0.05


def test_mistakes_are_named(three_pixel, rng):
    pixels = rng.random((100, 3))
    for options, message in [({"wrt": "dn.gamma"}, "parameter"), ({"groups": [1, 2]}, "each of 100")]:
        with pytest.raises(InputError, match=message):
            three_pixel.delta_t("dn", pixels, **options)
    with pytest.raises(InputError, match="at least 40 samples"):
        three_pixel.delta_t("dn", pixels[:10])


def test_quantised_pixels_give_one_result_however_they_come(three_pixel, tmp_path):
    grey = [scene for scene in stimuli.find_scenes() if len(scene.encoded) == 1]
    patches = three_pixel.stimuli(grey, 40_000)
    expected = three_pixel.delta_t("dn", three_pixel.stimuli(grey, 40_000, dequantise=True))
    assert three_pixel.delta_t("dn", patches).bits == expected.bits and not patches.dequantise
    neurospec.save_result(three_pixel.simulate(patches, "dn", compile=False), tmp_path / "saved.nc")
    assert three_pixel.delta_t("dn", neurospec.open_result(tmp_path / "saved.nc")).bits == expected.bits
    by_array = three_pixel.delta_t("dn", patches.array()[:, 0], groups=patches.origin.scene)
    assert by_array.bits == pytest.approx(expected.bits, abs=0.03)


def test_an_array_of_unknown_levels_is_refused(three_pixel):
    pixels = three_pixel.stimuli(stimuli.find_scenes()[2], 4000).array()[:, 0]
    with pytest.raises(InputError, match="quantisation levels"):
        three_pixel.delta_t("dn", pixels * np.repeat([1, 0.93, 0.71, 0.57], 1000)[:, None])


def test_one_scene_is_resampled_by_regions(three_pixel):
    change = three_pixel.delta_t("dn", three_pixel.stimuli(stimuli.find_scenes()[2], 2000))
    assert change.resampled == "16 regions of one scene"


def test_each_cell_of_the_plane_is_delta_t_of_its_samples(three_pixel):
    patches = three_pixel.stimuli(count=12_000, dequantise=True)
    plane = delta_t_plane(three_pixel, "dn", patches, bins=4, limit=0.9, least=500)
    pixels = patches.array()[:, 0]
    contrast = np.sqrt(2) * pixels.std(axis=1, ddof=1) / pixels.mean(axis=1)
    inside = (abs(pixels.mean(axis=1) - 0.3) < 0.15) & (contrast < 0.15)
    direct = three_pixel.delta_t("dn", pixels[inside], groups=patches.origin.scene[inside])
    assert plane.bits()[1, 0] == pytest.approx(direct.bits, abs=1e-6)
    assert plane.standard_error("jacobian")[1, 0] == pytest.approx(direct.jacobian.standard_error)
    assert (np.isnan(plane.bits("rbig")) == (plane.counts < 500)).all()
    assert np.nanmedian(abs(plane.bits() - plane.bits("rbig"))) < 0.05


@pytest.mark.parametrize("response", ["sign(r) * (r**2 - 1)", "sign(r) * abs(r)**2 - sign(r)"])
def test_a_fold_is_seen_however_it_is_written(node, rng, response):
    """Unit by unit, sign and state are one-to-one with the input, so nothing is removed."""
    change = node(f"out = {response}").delta_t("n", rng.normal(size=(4000, 3)))
    assert change.bits == pytest.approx(0, abs=0.03)
    assert change.folded == pytest.approx(2 * stats.norm.cdf(1) - 1, abs=0.02)


def test_a_result_whose_pixels_are_lost_is_refused(three_pixel, tmp_path, rng):
    np.save(tmp_path / "scene.npy", rng.integers(1, 5000, (64, 64)).astype(np.uint16))
    result = three_pixel.simulate(three_pixel.stimuli([tmp_path / "scene.npy"], 500), "frequency", compile=False)
    (tmp_path / "scene.npy").unlink()
    with pytest.raises(InputError, match="quantised pixels"):
        three_pixel.delta_t("dn", result)
