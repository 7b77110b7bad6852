"""After `import neurospec`, all that the manual shows can be reached by completion, and describes itself."""

import inspect
import re
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import pytest

import neurospec

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in DOCS.rglob("*.md"))
REFERENCE = re.findall(r"automodule:: (\S+)", "".join(page.read_text() for page in sorted(DOCS.glob("api/*.rst"))))
NEEDS = {"neurospec.torch": "torch", "neurospec_jax": "equinox"}


def names_in_the_manual():
    names = set(re.findall(r"(?<![\w/\"-])neurospec(?:\.\w+)+", MANUAL))
    for module, imported in re.findall(r"^from (neurospec[\w.]*) import (.+)", MANUAL, re.MULTILINE):
        names |= {f"{module}.{name.strip()}" for name in imported.partition("#")[0].split(",")}
    return sorted(name for name in names if name.startswith("neurospec.") and name != "neurospec.backends")


def test_importing_loads_nothing_heavy():
    code = "import sys, neurospec as n; dir(n.lab), dir(n.plots), dir(n.analysis); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "sympy", "matplotlib", "pydantic", "torch"} & set(loaded)


def test_the_version_is_that_of_the_package():
    assert neurospec.__version__ == version("neurospec")


def test_completion_reaches_every_name_in_the_manual():
    missing = []
    for name in names_in_the_manual():
        if name.startswith("neurospec.torch") and "torch" not in dir(neurospec):
            continue
        holder = neurospec
        for step in name.split(".")[1:]:
            if step not in dir(holder):
                missing.append(name)
                break
            holder = getattr(holder, step)
    assert missing == []


def faults_of(function):
    text = inspect.getdoc(function) or ""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        yield "hides its options"
    if "arguments are those of" not in " ".join(text.split()):
        described = " ".join(re.findall(r"^ +([\w*, ]+):", text, re.MULTILINE))
        for parameter in parameters:
            if parameter.name not in ("self", "cls", *re.findall(r"\w+", described)):
                yield f"does not describe {parameter.name}"
    if ">>>" not in text:
        yield "has no example"


@pytest.mark.parametrize("name", REFERENCE)
def test_each_public_function_shows_its_options_and_an_example(name):
    if name in NEEDS:
        pytest.importorskip(NEEDS[name], reason=f"needs the optional package {NEEDS[name]}")
    module = import_module(name)
    members = {key: getattr(module, key) for key in module.__all__}
    if name == "neurospec":
        members |= {key: getattr(neurospec.Model, key) for key in MODEL_METHODS}
    functions = {key: member for key, member in members.items() if inspect.isfunction(member)}
    assert [f"{key} {fault}" for key, function in functions.items() for fault in faults_of(function)] == []


MODEL_METHODS = sorted(set(re.findall(r"\bmodel\.([a-z_]+)\(", MANUAL)) & set(dir(neurospec.Model)))
