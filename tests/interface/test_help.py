"""The list of commands, what messages call an option, and a first figure."""

import pytest
import typer
from typer.testing import CliRunner

import neurospec
from neurospec.cli.groups import PURPOSES
from neurospec.cli.main import app
from neurospec.plots import style
from neurospec.stimuli import find_scenes

COMMANDS = typer.main.get_command(app).commands


def test_each_command_has_one_purpose():
    assert sorted(name for names in PURPOSES.values() for name in names) == sorted(COMMANDS)


@pytest.mark.parametrize("group", [[], ["info"], ["synthesise"]])
def test_no_summary_is_cut_short(group):
    shown = "".join(CliRunner().invoke(app, [*group, "--help"], terminal_width=60).output.split())
    for command in (COMMANDS[group[0]].commands if group else COMMANDS).values():
        assert "".join(command.help.partition("\n\n")[0].split()) in shown


def test_a_message_names_the_flag_or_the_argument():
    assert "Give --time" in CliRunner().invoke(app, ["simulate", "wilson_cowan_network"]).output
    with pytest.raises(neurospec.InputError, match=r"Give time=\.\.\."):
        neurospec.load("wilson_cowan_network").simulate()


def test_a_first_figure_shows_a_whole_photograph(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(style, "save", lambda figure, path: figures.append(figure))
    arguments = ["simulate", "retina_v1_dn", "--keep", "luminance,contrast", "--patches", "2", "--plot"]
    assert CliRunner().invoke(app, [*arguments, str(tmp_path / "layers.png")]).exit_code == 0
    (camera,) = (scene for scene in find_scenes() if scene.name.endswith("camera.png"))
    drawn = figures[0].axes[0].images[0].get_array()
    assert drawn.shape == (170, 170)
    assert drawn[100, 50] == pytest.approx(camera.luminance[300:303, 150:153].mean())
