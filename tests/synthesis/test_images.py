"""Eigendistortions, metamers and MAD images, judged by the dense Jacobian, closed forms and the saved files."""

import json

import imagecodecs
import numpy as np
import pytest
from skimage import data
from skimage.metrics import structural_similarity
from typer.testing import CliRunner

import neurospec
from neurospec import InputError, synthesis
from neurospec.analysis.quality import compare_images
from neurospec.cli.main import app
from neurospec.synthesis import resuming
from neurospec.synthesis.measures import Dissimilarity

POOL = {"G": {"type": "gaussian", "sigma": 0.02}}
TWO_STATES = "dE/dt = u - E - G @ softplus(I)\ndI/dt = (G @ E - I) / 2\nout = E * u"
CONE_RATIOS = """
inputs.cones = { shape = [8, 8], scene = "cones", channels = ["L", "M", "S"] }
nodes.n.equations = "out = log(0.01 + cones)"
nodes.red.equations = "out = pick @ cones"
nodes.red.operators.pick = { type = "matrix", channels = ["L"], values = [[1, 0, 0]] }
"""


@pytest.mark.parametrize("method", ["dense", "krylov"])
@pytest.mark.parametrize("equations", ["out = u / (0.2 + G @ u)", "out = abs(u - G @ u)**0.6 + u", TWO_STATES])
def test_eigendistortions_are_those_of_the_dense_jacobian(one_node, face, equations, method):
    model, image = one_node(equations, (9, 7), operators=POOL), face(9, 7)
    _, singular, axes = np.linalg.svd(model.jacobian("n", image)[0])
    found = synthesis.eigendistortions(model, "n", image, most=1, least=2, method=method, tolerance=1e-7)
    assert found.converged and found.vectors.shape == (3, 9, 7)
    np.testing.assert_allclose(found.values, singular[[0, -2, -1]] ** 2, rtol=1e-8)
    np.testing.assert_allclose(np.abs(np.vecdot(found.vectors.reshape(3, -1), axes[[0, -2, -1]])), 1, atol=1e-6)


def test_a_repeated_eigenvalue_is_found_each_time(one_node):
    image = np.full((9, 9), 0.5)
    image[[1, 5, 7], [2, 3, 4]] = 1
    found = synthesis.eigendistortions(one_node("out = u**2", (9, 9)), "n", image, most=4, least=1, method="krylov")
    np.testing.assert_allclose(found.values, [4, 4, 4, 1, 1], rtol=1e-6)


def test_several_nodes_add(gain_control, face):
    image = face(7, 9)
    stacked = np.vstack([gain_control.jacobian(node, image, "luminance")[0] for node in ("n", "blurred")])
    found = synthesis.eigendistortions(gain_control, ["n", "blurred"], image)
    np.testing.assert_allclose(found.values, np.linalg.svd(stacked)[1][[0, -1]] ** 2)


def test_a_small_distortion_is_as_visible_as_its_eigenvalue_says(gain_control, face):
    found = synthesis.eigendistortions(gain_control, "n", 0.1 + 0.8 * face(12, 12), amplitude=0.001)
    for row in found.findings["distortions"].values():
        assert row["amplitude"] == pytest.approx(0.001, rel=0.01)
        assert row["distance"] == pytest.approx(0.012 * row["eigenvalue"] ** 0.5, rel=0.03)


def test_infinite_slopes_are_counted(one_node, face):
    model, image = one_node("out = sqrt(u)", (6, 6)), face(6, 6)
    image[:2] = 0
    assert synthesis.eigendistortions(model, "n", image).infinite_slopes == {"n": 12}
    with pytest.raises(InputError, match="infinite slope"):
        synthesis.eigendistortions(neurospec.load("retina_v1_dn"), "dn", np.full((41, 41), 0.5))


@pytest.mark.parametrize("make", [synthesis.eigendistortions, synthesis.metamer, synthesis.mad])
def test_a_search_that_is_cut_short_says_so(gain_control, face, make):
    assert not make(gain_control, "n", face(41, 41), steps=3).converged


@pytest.mark.parametrize("start", [None, "black", "flat"])
def test_a_metamer_matches_as_saved(gain_control, face, tmp_path, start):
    image, nodes = face(15, 18), ["blurred"] if start is None else ["blurred", "n"]
    first = {None: None, "black": 0 * image, "flat": 0 * image + 0.3}[start]
    found = synthesis.metamer(gain_control, nodes, image, start=first)
    reference, made, record = found.save(tmp_path)
    measured = compare_images(gain_control, reference, made, nodes, sampling="whole", precision="double").distances
    assert found.converged and json.loads(record.read_text())["distances"] == pytest.approx(measured, rel=1e-9)
    for node in nodes:
        response = gain_control.simulate(image, node).arrays[node]
        assert measured[node] <= 0.01 * np.linalg.norm(response - response.mean())
    if start is None:  # what the blur hides is still noise
        assert np.abs(found.image - image).max() > 0.1


@pytest.mark.parametrize("equations", [TWO_STATES, "out = max(u, G @ u)", "out = mean(u**2) + 0 * mean(G @ u)"])
def test_metamers_of_a_users_model(one_node, face, equations):
    model, image = one_node(equations, (9, 11), operators=POOL), face(9, 11)
    image[:3] = 0
    found = synthesis.metamer(model, "n", image)
    first, second = model.simulate([image, found.image], "n").arrays["n"]
    assert found.converged and np.linalg.norm(second - first) < 0.011 * np.linalg.norm(first)


def test_a_model_with_no_slope_stalls(one_node, face):
    found = synthesis.metamer(one_node("out = where(u > 0.3, 1, 0)", (9, 9)), "n", face(9, 9))
    assert found.has_stalled and not found.converged


def test_a_colour_metamer_keeps_sixteen_bits(tmp_path):
    model, photograph = neurospec.loads(CONE_RATIOS), tmp_path / "cat.png"
    imagecodecs.imwrite(photograph, np.ascontiguousarray(data.chelsea()[::30, ::40]))
    found = synthesis.metamer(model, "red", photograph)
    reference, made, _ = found.save(tmp_path / "out")
    assert (imagecodecs.imread(reference) == 257 * imagecodecs.imread(photograph).astype(int)).all()
    assert (imagecodecs.imread(made) % 257).any()
    first, second = (neurospec.read_scene(path).cones for path in (photograph, made))
    misses = np.linalg.norm(second - first, axis=(1, 2)) / np.linalg.norm(first, axis=(1, 2))
    assert found.converged and misses[0] < 0.01 and misses[2] > 0.2


def test_colour_eigenvalues_are_by_linear_rgb():
    model, image = neurospec.loads(CONE_RATIOS), np.random.default_rng(0).uniform(0.1, 0.9, (3, 2, 2))

    def response(light):
        (scene,) = neurospec.stimuli.scenes_from_array(np.moveaxis(light, 0, -1), layout="colour", white=1)
        return np.log(0.01 + scene.cones).ravel()

    jacobian = [(response(image + h) - response(image - h)) / 2e-6 for h in 1e-6 * np.eye(12).reshape(12, 3, 2, 2)]
    found = synthesis.eigendistortions(model, "n", image)
    np.testing.assert_allclose(found.values, np.linalg.svd(jacobian)[1][[0, -1]] ** 2, rtol=1e-5)


def test_mad_reaches_the_extremes_of_a_linear_model(one_node):
    """With little noise the codes are nearly linear in light, so the extremes at a given MSE are singular values."""
    matrix = np.random.default_rng(0).standard_normal((12, 6))
    model = one_node("out = A @ u", (6,), A=matrix)
    found = synthesis.mad(model, "n", np.full(6, 0.4), noise=0.03)
    assert found.converged
    gains = {}
    for name, image in found.images.items():
        change = image - found.images["reference"]
        gains[name] = np.linalg.norm(matrix @ change) / (np.linalg.norm(change) or 1)
    largest, least = np.linalg.svd(matrix)[1][[0, -1]]
    extremes = {"first_best": least, "first_worst": largest, "second_best": largest, "second_worst": least}
    assert {name: gains[name] for name in extremes} == pytest.approx(extremes, rel=0.02)


def test_mad_holds_ssim_in_the_saved_files(gain_control, face, tmp_path):
    found = synthesis.mad(gain_control, "n", face(16, 16), "SSIM", steps=60)
    files = {path.stem: path for path in found.save(tmp_path)}
    measured = {}
    for name in found.measures:
        pair = compare_images(gain_control, files["reference"], files[name], "n", sampling="whole", precision="double")
        measured[name] = pair.distances["n"], pair.baselines["SSIM"]
        assert found.measures[name] == pytest.approx(measured[name], rel=1e-9)
    distance, ssim = measured["start"]
    for name in ("best", "worst"):
        assert 1 - measured[f"first_{name}"][1] == pytest.approx(1 - ssim, rel=1e-3)
        assert measured[f"second_{name}"][0] == pytest.approx(distance, rel=1e-3)
    assert measured["first_best"][0] < 0.7 * distance and measured["first_worst"][0] > 1.5 * distance
    assert measured["second_worst"][1] < ssim < measured["second_best"][1]


def test_the_gradient_of_ssim(face):
    reference, rng = face(14, 17), np.random.default_rng(0)
    image, step = rng.random((14, 17)), 1e-6 * rng.standard_normal((14, 17))
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "data_range": 1}
    behind, here, ahead = (1 - structural_similarity(reference, image + way * step, **window) for way in (-1, 0, 1))
    loss, gradient = Dissimilarity(reference[None]).with_gradient(image[None])
    assert (loss, np.vdot(gradient, step)) == pytest.approx((here, (ahead - behind) / 2), rel=1e-6)


@pytest.mark.parametrize(
    "make, options",
    [
        (synthesis.eigendistortions, {"method": "krylov", "tolerance": 1e-9}),
        (synthesis.metamer, {"tolerance": 1e-5}),
        (synthesis.mad, {}),
    ],
)
def test_an_interrupted_search_resumes_to_the_same_images(gain_control, face, tmp_path, monkeypatch, make, options):
    monkeypatch.setattr(resuming, "SAVE_INTERVAL", 0)
    arguments, options, calls = (gain_control, "blurred", face(12, 12)), options | {"steps": 100}, iter(range(70))

    def interrupt(done):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        make(*arguments, **options, checkpoints=tmp_path, on_step=interrupt)
    resumed, whole = make(*arguments, **options, checkpoints=tmp_path), make(*arguments, **options)
    assert resumed.resumed_at > 0 == make(*arguments, **options, checkpoints=tmp_path, seed=1).resumed_at
    for name, codes in whole.codes.items():
        np.testing.assert_array_equal(resumed.codes[name], codes)


def test_mistakes_are_named(gain_control, face):
    image = face(12, 12)
    for make, given, options, cause in (
        (synthesis.metamer, 2 * image, {}, "from 0 to 1"),
        (synthesis.metamer, data.camera(), {}, "look like codes"),
        (synthesis.metamer, np.zeros((5, 5, 3)), {}, r"\(3, row, column\)"),
        (synthesis.metamer, image, {"start": image[:5]}, "cannot be cut"),
        (synthesis.metamer, image, {"tolerance": np.nan}, "between 0 and 1"),
        (synthesis.eigendistortions, image, {"most": 0, "least": 0}, "between 1 and"),
        (synthesis.mad, image, {"against": "n"}, "itself"),
        (synthesis.mad, image[:5], {"against": "ssim"}, "11×11"),
    ):
        with pytest.raises(InputError, match=cause):
            make(gain_control, "n", given, **options)
    with pytest.raises(InputError, match="one node"):
        synthesis.mad(gain_control, ["n", "blurred"], image)


def run(*arguments):
    return CliRunner().invoke(app, ["synthesise", *map(str, arguments)], catch_exceptions=False)


def test_the_command_writes_images_a_figure_and_a_record(tmp_path):
    options = ["--size", 24, "--steps", 3, "--out", tmp_path]
    assert "Not converged" in run("metamer", "on_off", *options).output
    assert {path.name for path in tmp_path.iterdir()} == {"reference.png", "metamer.png", "figure.png", "record.json"}
    record = (tmp_path / "record.json").read_text()
    assert "chelsea.png" in json.loads(record)["files"] and "skimage" not in record
    before = (tmp_path / "metamer.png").read_bytes()
    assert "this run reads" in run("metamer", "on_off", "--start", tmp_path / "metamer.png", *options).output
    assert (tmp_path / "metamer.png").read_bytes() == before
    rivals = json.loads(
        run("mad", "on_off", "grating:frequency=0.1", "--against", "on_off:linear", "--json", *options[:4]).output
    )
    assert rivals["labels"] == ["lgn", "linear"] and not rivals["converged"]


def test_no_image_is_lost_or_parted_from_its_record(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    other_job = tmp_path / "checkpoints" / "fit.checkpoint"
    other_job.parent.mkdir()
    other_job.write_bytes(b"unfinished")
    options = ["--size", 16, "--steps", 3, "--out", tmp_path]
    assert run("metamer", "on_off", *options).exit_code == 0 and other_job.exists()
    before = contents()
    assert "an image is saved there" in run("metamer", "on_off", *options, "--plot", tmp_path / "metamer.png").output
    assert "holds metamer.png" in run("eigendistortions", "on_off", *options).output
    with pytest.raises(InputError, match="holds metamer"):
        synthesis.eigendistortions(neurospec.load("on_off"), "lgn", np.eye(16)).save(tmp_path)
    assert contents() == before


def test_the_eigendistortions_of_a_file_are_those_of_its_saved_reference(one_node, tmp_path):
    model, photograph = one_node("out = abs(u - G @ u)**0.6", (10, 12), operators=POOL), tmp_path / "cat.png"
    imagecodecs.imwrite(photograph, np.ascontiguousarray(data.chelsea()[100:110, 200:212]))
    found = synthesis.eigendistortions(model, "n", photograph, least=0)
    saved = neurospec.read_scene(found.save(tmp_path / "out")[0]).luminance
    assert found.values[0] == pytest.approx(np.linalg.norm(model.jacobian("n", saved)[0], 2) ** 2, rel=1e-7)
