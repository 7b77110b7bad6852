"""A full disk, a signal, a read-only cache, a narrow encoding and an absurd size."""

import os
import signal
import time
from pathlib import Path

import pytest

from neurospec_numpy import kernels

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")


@posix
@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("simulate model.toml private_scenes --patches 20000", 2**12),
        ("simulate model.toml private_scenes --patches 20000", 2**19),
        ("sweep model.toml private_scenes --vary y.g=1,2", 2**12),
    ],
)
def test_a_failed_write_gives_one_message(start, contents, line, limit):
    Path("saved.nc").write_text("an earlier result")
    before = contents()
    process = start(f"{line} --out saved.nc", f"from resource import *; setrlimit(RLIMIT_FSIZE, ({limit}, {limit}))")
    assert process.communicate() == (b"", b"Error: Cannot write saved.nc: file too large.\n")
    assert process.returncode == 1 and contents() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_gives_one_message(start):
    with open("/dev/full", "w") as full:
        process = start("list", stdout=full)
    assert process.communicate()[1] == b"Error: Cannot write the output: No space left on device.\n"
    assert process.returncode == 1


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_acts_as_ctrl_c(start, study, contents, name):
    Path("saved.nc").write_text("an earlier result")
    before, first = contents(), f"from signal import *; signal({name}, SIG_DFL)"
    process = start("simulate three_pixel private_scenes --patches 3000000 --out saved.nc", first)
    while process.poll() is None and not any(path.stat().st_size > 2**20 for path in study.glob("*/saved.nc")):
        time.sleep(0.01)
    for _ in range(2):
        process.send_signal(getattr(signal, name))
    assert process.communicate() == (b"", b"")
    assert process.returncode == 130 and contents() == before


def test_text_is_redirected_as_utf_8(start):
    process = start("jacobian three_pixel --symbolic", PYTHONIOENCODING="cp1252")
    assert "∂" in process.communicate()[0].decode("utf-8") and process.returncode == 0


def test_a_sweep_needs_no_cache(run, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: Path("model.toml", name))
    assert "2 done" in run("sweep model.toml private_scenes --vary y.g=1,2 --out saved.nc").stdout
    assert run("simulate model.toml --out saved.nc").exit_code == 0
    assert "Cannot make the folder" in run("sweep model.toml --vary y.g=1,2 --checkpoints model.toml/kept").output


def test_a_loop_is_compiled_where_numba_cannot_keep_it(study, monkeypatch):
    from numba.core import caching

    def read_only(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    loop = kernels.cached("def loop(x):\n    return x * x + x + 2\n", "float64(float64)")
    assert [loop(x) for x in (1.0, 2.0, 3.0)] == [4, 8, 14]


@pytest.mark.parametrize(
    "line",
    [
        *(f"{command} three_pixel --patches" for command in ("simulate", "jacobian", "compare", "calibrate")),
        *(f"info {name} three_pixel --patches" for name in ("tc", "mi", "delta-t", "marginals")),
        *(f"info {name} three_pixel --samples" for name in ("tc", "mi")),
        *(f"learn sparse_coding --{name}" for name in ("patches", "updates", "batch", "bases", "patch-size")),
        "simulate three_pixel pink_noise --out saved.nc --patches",
        "simulate three_pixel --threads",
        "sweep three_pixel --vary dn.gamma=0.5,0.6 --patches",
        "dictionary sparse_coding --patches",
        "fit three_pixel --node dn --efficiency --free dn.b --patches",
    ],
)
@pytest.mark.parametrize("size", [10**11, 10**30])
def test_an_absurd_size_is_refused_before_the_work(run, contents, monkeypatch, line, size):
    monkeypatch.setattr("neurospec.engine.plan.Plan.run", lambda *_: pytest.fail("the work had started"))
    before, result = contents(), run(f"{line} {size}")
    assert result.exit_code and "Error: " in result.output and contents() == before
    assert "allocate" not in result.output
