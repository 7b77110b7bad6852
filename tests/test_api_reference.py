"""The pages of the API reference that list their entries by hand leave nothing out."""

import importlib
import re
from pathlib import Path

import pytest

import neurospec

API = Path(__file__).parents[1] / "docs" / "api"


@pytest.mark.parametrize("package", ["lab", "stimuli"])
def test_a_page_lists_every_public_name(package):
    listed = re.findall(r"^\.\. (?:autofunction|autoclass|data):: (\w+)", (API / f"{package}.rst").read_text(), re.M)
    assert sorted(listed) == sorted(importlib.import_module(f"neurospec.{package}").__all__)


def test_every_method_of_a_model_that_the_manual_calls_is_listed():
    pages = "".join(page.read_text(encoding="utf-8") for page in API.parent.rglob("*.md"))
    called = {name for name in re.findall(r"\bmodel\.(\w+)", pages) if hasattr(neurospec.Model, name)}
    listed = re.findall(r"auto(?:method|property):: (\w+)", (API / "models.rst").read_text())
    assert "simulate" in called and called <= set(listed)
