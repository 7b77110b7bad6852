"""A plan is one compiled program: compilations and copies are counted, and the results checked."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurospec
from neurospec.errors import NumericalError
from neurospec.operators.arrays import DOUBLE
from neurospec.operators.separable import AxisMap
from neurospec.operators.stacked import StackedBlocks

jax = pytest.importorskip("jax", reason="needs the jax extra")
backend, compiled, executables = (
    pytest.importorskip(f"neurospec_jax.{name}", reason="needs the jax extra")
    for name in ("backend", "compiled", "executables")
)

pytestmark = pytest.mark.optimised

CASCADE = """
inputs.u.shape = [2]
nodes.a.equations = "out = sqrt(u)"
nodes.b = { inputs.v = "a", equations = "dx/dt = v - rate*x", parameters.rate = 2 }
nodes.c = { inputs.v = "b", equations = "out = 3*v" }
"""
DRIVE = np.random.default_rng(0).random((13, 2))


def forget():
    """As in a new process."""
    backend._compiled.cache_clear()
    executables._executable.cache_clear()


@pytest.fixture
def counts(monkeypatch, tmp_path):
    """What has happened since the test began, with an empty cache."""
    seen = SimpleNamespace(compilations=0, to_device=0, to_host=0)

    def count(owner, name, counter):
        function = getattr(owner, name)

        def counted(*arguments):
            setattr(seen, counter, getattr(seen, counter) + 1)
            return function(*arguments)

        monkeypatch.setattr(owner, name, counted)

    def listen(event, seconds, **_):
        seen.compilations += event == "/jax/core/compile/backend_compile_duration"

    count(jax, "device_put", "to_device")
    count(jax, "device_get", "to_host")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: tmp_path / "cache")
    forget()
    jax.monitoring.register_event_duration_secs_listener(listen)
    with jax.transfer_guard("disallow"):  # any copy but those that are counted
        yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def scaled(one_node, factor=3):
    found = one_node("out = k*u", (2,), k=factor).simulate(DRIVE, "n", backend="jax")
    np.testing.assert_allclose(found["n"], factor * DRIVE, rtol=1e-6)


@pytest.mark.parametrize("time", [None, [0.5, 2]])
def test_a_plan_is_one_program_with_one_copy_each_way_for_a_chunk(counts, monkeypatch, time):
    monkeypatch.setattr(backend, "CPU_VALUES", 8)  # chunks of 4, 4, 4 and 1
    monkeypatch.setattr(compiled, "MOST_PADDING", 1)
    found = neurospec.loads(CASCADE).simulate(DRIVE, ["a", "c"], backend="jax", time=time)
    assert vars(counts) == {"compilations": 1, "to_device": 1 + 4, "to_host": 4}  # the constants go first
    expected = 1.5 * np.sqrt(DRIVE)
    if time:
        expected = expected[:, None] * (1 - np.exp(-2 * np.array(time)))[:, None]
    np.testing.assert_allclose(found["c"], expected, rtol=1e-5)
    np.testing.assert_allclose(found["a"], np.sqrt(DRIVE), rtol=1e-6)


def test_a_sample_that_the_program_leaves_is_explained_under_its_own_number(one_node):
    with pytest.raises(NumericalError, match=r"sample 2: .*negative number \(-4\)"):
        one_node("out = sqrt(u)", (2,)).simulate([[1, 2], [3, 4], [5, -4]], backend="jax")


def test_other_numbers_and_a_later_process_compile_nothing(counts, one_node):
    scaled(one_node)
    scaled(one_node, 5)
    forget()
    scaled(one_node, 7)
    assert counts.compilations == 1


def test_programs_that_differ_only_in_which_argument_they_use_are_not_confused(counts):
    first, second = (compiled.Compiled(lambda count, *both, k=k: 2 * both[k]) for k in (0, 1))
    assert [function(1, np.ones(1), np.full(1, 5.0)).item() for function in (first, second)] == [2, 10]


def test_a_damaged_program_is_replaced(counts, one_node, tmp_path):
    scaled(one_node)
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes()[:-40])
    for _ in range(2):
        forget()
        scaled(one_node)
        assert counts.compilations == 2


def test_a_cache_that_cannot_be_written_is_harmless(counts, one_node, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    scaled(one_node)


def test_jax_settings_are_left_as_found_and_its_own_cache_is_used_if_chosen(tmp_path):
    script = f"""
import pathlib, jax, neurospec, neurospec_jax, platformdirs
ours, theirs = (pathlib.Path({str(tmp_path)!r}, name) for name in ("ours", "theirs"))
platformdirs.user_cache_dir = lambda name: ours
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

def files_after(equation):
    before = dict(jax.config.values)
    model = neurospec.loads(f"inputs.u.shape = []\\nnodes.n.equations = 'out = {{equation}}'")
    model.simulate([1.0], backend="jax")
    assert jax.config.values == before
    return [len(list(folder.glob("*"))) for folder in (ours, theirs)]

assert files_after("sin(u)") == [1, 0]
jax.config.update("jax_enable_compilation_cache", False)
assert files_after("cos(u)") == [1, 0]
jax.config.update("jax_enable_compilation_cache", True)
jax.config.update("jax_compilation_cache_dir", str(theirs))
assert files_after("exp(u)") == [1, 1]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_program_holds_no_constants_and_does_not_grow_with_the_image(one_node, monkeypatch):
    texts = []

    def stop(lowered, device):
        texts.append(lowered.as_text())
        raise InterruptedError

    monkeypatch.setattr(compiled, "executable", stop)
    for shape in ((200, 200), (500, 700)):
        model = one_node("out = G @ u", shape, operators={"G": {"type": "gaussian", "sigma": 0.05}})
        with pytest.raises(InterruptedError):
            model.simulate(np.ones((1, *shape)), backend="jax")
    assert len(texts[1]) < 1.2 * len(texts[0]) < 20_000


@pytest.mark.parametrize(("gibibytes", "values"), [(0, 2**19), (4, 2**22), (80, 2**24)])
def test_chunks_follow_the_memory_of_an_accelerator(monkeypatch, gibibytes, values):
    device = SimpleNamespace(platform="gpu", memory_stats=lambda: gibibytes and {"bytes_limit": gibibytes * 2**30})
    monkeypatch.setattr(backend, "get_default_device", lambda: device)
    assert backend.JaxBackend().values_per_chunk == values


@given(st.integers(0, 2**32), st.booleans())
def test_stacked_blocks_are_their_matrix(seed, is_diagonal):
    random = np.random.default_rng(seed)
    shapes = random.integers(1 + 2 * (seed % 2), 4, (random.integers(1, 6), 2))
    blocks, columns = [random.normal(size=shape) for shape in shapes], shapes[:, 1].sum()
    firsts = shapes[:, 1].cumsum() - shapes[:, 1] if is_diagonal else random.integers(columns - shapes[:, 1] + 1)
    matrix = np.vstack(
        [np.pad(b, [(0, 0), (f, columns - f - b.shape[1])]) for f, b in zip(firsts, blocks, strict=True)]
    )
    windows = AxisMap(list(zip(firsts, blocks, strict=True)), columns, DOUBLE).windows
    stacked, values = StackedBlocks(blocks, windows, columns, DOUBLE), random.normal(size=(2, columns, columns))
    np.testing.assert_allclose(stacked.along(-2, values), matrix @ values, atol=1e-12)
    np.testing.assert_allclose(stacked.along(-1, values), values @ matrix.T, atol=1e-12)


def test_a_wide_pyramid_gives_the_responses_of_numpy():
    """Its rows are long enough to be cut into blocks, of unequal ranks."""
    model, image = neurospec.load("retina_v1_dn"), 0.4 + 0.2 * np.random.default_rng(0).random((1, 32, 300))
    found, expected = (
        model.simulate(image, "dn", backend=name, precision="double", compile=False)["dn"] for name in ("jax", "numpy")
    )
    np.testing.assert_allclose(found, expected, atol=1e-7 * abs(expected).max().item())
