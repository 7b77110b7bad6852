import json

import numpy as np
import pytest
from scipy.stats import spearmanr
from typer.testing import CliRunner

import neurospec
from neurospec.analysis.quality import measure_pairs
from neurospec.cli.main import app
from neurospec.plots.quality import plot_ratings


def run(*words):
    return CliRunner().invoke(app, ["quality", "retina_v1_dn", *map(str, words)], catch_exceptions=False).stdout


def test_a_pair_with_its_maps(tid, tmp_path):
    pair = tid / "reference_images/I01.BMP", tid / "distorted_images/i01_01_2.bmp"
    found = json.loads(run(*pair, "--node", "v1,dn.e", "--json", "--out", tmp_path / "maps.nc"))
    maps = neurospec.open_result(tmp_path / "maps.nc")
    assert found["distances"] == pytest.approx({name: float(maps[name].sum()) ** 0.5 for name in ("v1", "dn.e")})
    assert f"{found['distances']['v1']:.4g}" in run(*pair, "--node", "v1", "--plot", tmp_path / "maps.png")
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")


def test_a_tid_folder(tid, tmp_path):
    found = json.loads(run(tid, "--node", "dn", "--against", "v1", "--json", "--out", tmp_path / "tid.nc"))
    saved = neurospec.open_result(tmp_path / "tid.nc")
    assert list(found["correlations"]) == list(saved) == ["dn", "v1", "PSNR", "SSIM"]
    assert found["higher_is_better"] and found["resampled"] == "references"
    expected = -spearmanr(saved["dn"], saved["dn"].score)[0]
    assert found["correlations"]["dn"]["spearman"]["value"] == pytest.approx(expected)
    assert expected > 0.8
    assert "a higher mos is better" in run(tid, "--against", "psnr")


def test_the_scatter_plot_shows_every_pair(model, tid):
    ratings = measure_pairs(model, tid, "v1")
    panels = plot_ratings(ratings, ratings.agreement()).axes
    for axes, values in zip(panels, ratings.measures.values(), strict=True):
        np.testing.assert_array_equal(axes.collections[0].get_offsets(), np.c_[values, ratings.pairs.scores])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["reference_images/I01.BMP"], "name a second"),
        ([".", "--against", "v2"], "no node or baseline"),
        ([".", "--out", "table.csv"], "NetCDF"),
        ([".", "--resample", "images"], "unit of resampling"),
    ],
)
def test_mistakes_are_named(tid, words, cause):
    ended = CliRunner().invoke(app, ["quality", "retina_v1_dn", str(tid / words[0]), *words[1:]])
    assert ended.exit_code == 1
    assert cause in ended.output
