"""The examples in the docs run, and print what the docs say."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

examples = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "docs" / "examples.py")))
EXTRAS = {
    "equinox": r"jax|neurospec fit(?!.*--(data|mean-response))|analysis\.fitting",
    "distributed": r"scheduler",
    "torch": r"import torch",
}


def name_of(page):
    return page.relative_to(examples.ROOT).as_posix().removeprefix("docs/")


def code_of(page):
    return "".join(block["body"] for block in examples.BLOCK.finditer(page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", list(filter(code_of, examples.PAGES)), ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    for extra, uses in EXTRAS.items():
        if re.search(uses, code_of(page)):
            pytest.importorskip(extra, reason=f"these examples need the optional package {extra}")
    monkeypatch.chdir(tmp_path)
    examples.run_page(page)


@pytest.mark.parametrize("page", examples.PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = examples.BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", examples.PAGES, ids=name_of)
def test_no_printed_number_hides_in_a_comment(page):
    assert re.findall(r"print\(.*# [-\[(]*\d.*", code_of(page)) == []


@pytest.mark.parametrize(
    ("shown", "printed", "agrees"),
    [
        ("mine  0.412%  2 of 2", "mine 0.413% 2 of 2", True),
        ("mine  0.412%", "mine 0.414%", False),
        ("[0.31 -0.46]", "[ 0.30769231 -0.46153846]", True),
        ("[0.31 0.46]", "[ 0.30769231 -0.46153846]", False),
        ("(4, 10025)", "(4, 10024)", False),
        ("1.2e-05", "1.26e-05", True),
        ("1.2e-05", "1.2e-04", False),
        ("fold ... 0.90", "fold at P = 0.903", True),
        ("fold ... 0.90", "fold at P = 10.903", False),
        ("fold ... 0.90", "fold at P = -0.903", False),
        ("fold 0.90...", "fold 0.903 in 12 steps", True),
        ("v1 has 3 units.", "v1 has 3 units.", True),
        ("neurospec 0.4.0", "neurospec 0.4.0", True),
        ("hopf 1.9", "fold 1.9", False),
        ("hopf", "hopf 1.9", False),
    ],
)
def test_a_shown_line_is_compared_to_the_digits_shown(shown, printed, agrees):
    assert examples.agrees(shown, printed) == agrees


def test_a_wrong_number_on_a_page_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nprint('a', 2 / 3)\nprint('b')\n```\n\n```text\na 0.67\nb\n```\n")
    examples.run_page(page)
    for right, wrong in (("0.67", "0.69"), ("a 0.67\nb", "b\na 0.67")):
        (tmp_path / "wrong.md").write_text(page.read_text().replace(right, wrong))
        with pytest.raises(AssertionError, match="The page shows"):
            examples.run_page(tmp_path / "wrong.md")
