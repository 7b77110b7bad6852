import importlib
import os
import pickle
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import neurospec
from neurospec.information.estimate import Estimate
from neurospec.jobs import fingerprints
from neurospec.jobs.checkpoints import Checkpoints, fingerprint
from neurospec.stimuli import ReadOptions, open_stimuli


def noise(size):
    return np.random.default_rng().random(size)


def defined(source):
    namespace = {"__name__": "users_script"}
    exec(source, namespace)
    return namespace["measure"]


def test_work_is_done_once_for_each_call(tmp_path):
    first = Checkpoints(tmp_path / "store").remember(noise, size=3)
    assert np.array_equal(Checkpoints(tmp_path / "store").remember(noise, size=3), first)
    assert len(Checkpoints(tmp_path / "store").remember(noise, size=4)) == 4
    assert not np.array_equal(Checkpoints(None).remember(noise, size=3), first)


def test_estimates_stay_paired(tmp_path):
    store, estimate = Checkpoints(tmp_path), Estimate.of_mean([1.0, 2.0, 4.0], method="mean")
    store["key"] = {"dn": estimate, "none": None, "scalar": np.float32(2)}
    assert (store["key"]["dn"] - estimate).standard_error == 0


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-20] + b"\1" + b[-19:]])
def test_a_damaged_checkpoint_is_missing(tmp_path, damage):
    store = Checkpoints(tmp_path)
    store["key"] = np.zeros(100)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(KeyError):
        store["key"]


def test_only_data_is_stored(tmp_path):
    with pytest.raises(pickle.UnpicklingError, match="only data"):
        Checkpoints(tmp_path)["key"] = print
    assert not list(tmp_path.iterdir())


def test_clearing_leaves_other_files(tmp_path):
    store = Checkpoints(tmp_path)
    store["key"] = 1
    (tmp_path / "notes.txt").write_text("mine")
    store.clear()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab") | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
)


@given(values, values)
def test_keys_are_equal_only_for_equal_values(first, second):
    assert (fingerprint(first) == fingerprint(second)) == (repr(first) == repr(second))
    assert fingerprint(first) == fingerprint(pickle.loads(pickle.dumps(first)))


def test_arrays_count_by_shape_type_and_every_value():
    base = np.zeros((100, 100))
    changed = base.copy()
    changed[50, 50] = 1e-300
    assert len({fingerprint(a) for a in (base, changed, base.ravel(), base.astype(int), base[:, 0])}) == 5
    assert fingerprint(base) == fingerprint(np.asfortranarray(base))


@pytest.mark.parametrize("suffix", [".png", ".npy", ".tif"])
def test_a_changed_image_changes_the_key_even_at_the_same_size_and_time(tmp_path, suffix):
    path, keys = tmp_path / f"scene{suffix}", []
    for level in (100, 101, 100):
        pixels = np.full((8, 8), level, np.uint8)
        np.save(path, pixels) if suffix == ".npy" else Image.fromarray(pixels).save(path)
        os.utime(path, (0, 0))
        keys.append(fingerprint(open_stimuli(tmp_path, 4, 5)))
    assert keys[0] == keys[2] != keys[1]


def test_stimuli_count_by_how_they_are_drawn_and_not_by_use():
    variants = [{}, {"seed": 1}, {"count": 6}, {"dequantise": True}, {"options": ReadOptions(white=2.0)}]
    assert len({fingerprint(open_stimuli(**{"count": 5} | variant)) for variant in variants}) == len(variants)
    used = open_stimuli(count=5)
    used.array(), used.origin, used.provenance
    assert fingerprint(used) == fingerprint(open_stimuli(count=5))


def test_a_model_counts_with_its_base_and_its_matrix_file(tmp_path):
    def key(power, weight):
        (tmp_path / "w.csv").write_text(f"{weight},0\n0,1\n")
        (tmp_path / "base.toml").write_text(
            f'inputs.r.shape = [2]\n[nodes.y]\nequations = "out = W @ r**{power}"\n'
            'operators.W = { type = "matrix", file = "w.csv" }'
        )
        (tmp_path / "model.toml").write_text('extends = "base.toml"')
        return fingerprint(neurospec.load(tmp_path / "model.toml"))

    assert key(2, 1) == key(2, 1)
    assert len({key(2, 1), key(3, 1), key(2, 5)}) == 3


@pytest.mark.parametrize(
    "source",
    [
        "measure = lambda model: {}",
        "GAIN = {}\ndef measure(model): return [GAIN for _ in range(2)]",
        "def helper(): return {}\ndef measure(model): return helper()",
        "def measure(model, gain={}): return measure(gain)",
        "def make(gain): return lambda model: gain\nmeasure = make({})",
        "class Measure:\n  @property\n  def gain(self): return {}\nmeasure = Measure()",
        "import functools\n@functools.cache\ndef measure(model): return {}",
        "import numpy, functools\nmeasure = functools.partial(numpy.add, {})",
        "import types\nhelpers = types.ModuleType('helpers')\nhelpers.gain = {}\nmeasure = lambda: helpers.gain",
    ],
)
def test_a_function_counts_with_all_that_it_uses(source):
    one, again, two = (fingerprint(defined(source.format(number))) for number in (1, 1, 2))
    assert one == again != two


def test_a_module_imported_inside_a_function_counts(monkeypatch):
    helpers, measure = type(sys)("helpers"), defined("def measure():\n  from helpers import gain\n  return gain")
    monkeypatch.setitem(sys.modules, "helpers", helpers)
    helpers.gain = 1
    before = fingerprint(measure)
    helpers.gain = 2
    assert fingerprint(measure) != before


def test_a_users_dataclass_counts_by_its_values():
    @dataclass
    class Gain:
        value: float

    assert fingerprint(Gain(1)) == fingerprint(Gain(1)) != fingerprint(Gain(2))


def test_what_cannot_be_read_never_matches():
    opaque = partial(noise, threading.Lock())
    assert fingerprint(opaque) != fingerprint(opaque)


def test_another_version_changes_the_key(monkeypatch):
    before, version = fingerprints.software.__wrapped__(), fingerprints.metadata.version
    monkeypatch.setattr(fingerprints.metadata, "version", lambda name: "0" if name == "scipy" else version(name))
    assert fingerprints.software.__wrapped__() != before
    key = fingerprint(1)
    monkeypatch.setattr(fingerprints, "software", lambda: "another")
    assert fingerprint(1) != key


def test_the_key_is_the_same_in_another_process():
    script = (
        "import neurospec, neurospec.jobs.fingerprints as f; f.software = str; model = neurospec.load('three_pixel');"
        "print(f.fingerprint(model, model.stimuli(count=9), {'a', 'b', 'c'}, lambda x: x in {'p', 'q'}))"
    )
    keys = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(keys) == 1


@pytest.mark.parametrize(
    ("statement", "edited"),
    [
        ("import lab_gain", "lab_gain.py"),
        ("import lab_tools", "lab_gain.py"),
        ("from lab_package.gain import gain", "lab_package/gain.py"),
        ("from lab_package import gain", "lab_package/gain.py"),
    ],
)
def test_a_module_that_is_not_loaded_yet_counts_by_its_source(tmp_path, monkeypatch, statement, edited):
    (tmp_path / "lab_package").mkdir()
    (tmp_path / "lab_package" / "__init__.py").touch()
    (tmp_path / "lab_tools.py").write_text("from lab_gain import gain\nimport lab_tools")
    (tmp_path / edited).touch()
    monkeypatch.syspath_prepend(tmp_path)
    measure, keys = defined(f"def measure():\n  {statement}"), []
    for gain in (1, 1, 2):
        (tmp_path / edited).write_text(f"gain = {gain}\nraise SystemExit('never run')")
        keys.append(fingerprint(measure))
    assert keys[0] == keys[1] != keys[2]


def test_a_function_counts_as_it_was_loaded_and_not_as_its_file_is_now(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lab_measure.py").write_text("def measure(): return 1")
    module = importlib.import_module("lab_measure")
    try:
        (tmp_path / "lab_measure.py").write_text("def measure(): return 22")
        before = fingerprint(module.measure)
        assert before == fingerprint(module.measure) != fingerprint(importlib.reload(module).measure)
    finally:
        del sys.modules["lab_measure"]


def test_a_file_that_a_function_names_counts(tmp_path):
    measure, keys = defined(f"def measure(): return open({str(tmp_path / 'gain.txt')!r}).read()"), []
    for gain in "112":
        (tmp_path / "gain.txt").write_text(gain)
        keys.append(fingerprint(measure))
    assert keys[0] == keys[1] != keys[2]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, caplog):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    store = Checkpoints(tmp_path / "cache" / "sweeps", is_optional=True)
    assert [len(store.remember(noise, size)) for size in (2, 3)] == [2, 3]
    assert caplog.text.count("cannot resume") == 1
    with pytest.raises(neurospec.InputError, match="Cannot make the folder"):
        Checkpoints(tmp_path / "cache" / "sweeps")["key"] = 1
