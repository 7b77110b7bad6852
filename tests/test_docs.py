"""The examples in the docs run. Blocks marked sh or text do not."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from neurospec.cli.main import app

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|console|toml|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
EXTRAS = {
    "equinox": r"jax|neurospec fit(?!.*--(data|mean-response))|analysis\.fitting",
    "distributed": r"scheduler",
    "torch": r"import torch",
}
PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if BLOCK.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    code = "".join(body for _, body in BLOCK.findall(page.read_text()))
    for extra, uses in EXTRAS.items():
        if re.search(uses, code):
            pytest.importorskip(extra, reason=f"these examples need the optional package {extra}")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, body in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(body, str(page), "exec"), namespace)
        elif language == "console":
            for line in re.findall(r"^\$ neurospec (.*)", body.replace("\\\n", " "), re.MULTILINE):
                result = CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False)
                assert result.exit_code == 0, f"neurospec {line}\n{result.output}"
        elif name := re.match(r"# (\S+\.(?:toml|yaml))\n", body):
            Path(name[1]).write_text(body)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
