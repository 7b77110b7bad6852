"""How Sphinx builds the manual as a site: `sphinx-build docs site`."""

import inspect
import re
from typing import Any

import neurospec

project, release = "neurospec", neurospec.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "sphinx_external_toc",
]

# The order of the pages is kept apart from them, so that they stay plain Markdown.
external_toc_path = "contents.yml"
myst_heading_anchors = 4
smartquotes = False  # which would turn the two hyphens of a flag into a dash

default_role = "literal"
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_mock_imports = ["torch"]
maximum_signature_line_length = 90
napoleon_use_param = False  # which would repeat a description for each of the arguments that share it
napoleon_attr_annotations = False
napoleon_custom_sections = [("Attributes", "params_style"), ("Raises", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme, html_title = "furo", f"neurospec {release}"
html_show_copyright = html_show_sourcelink = False
html_static_path, html_css_files = ["style"], ["manual.css"]
copybutton_exclude = ".linenos, .gp, .go"  # prompts and output


# Members that serve neurospec's own packages, and that a user has no reason to call.
INTERNAL = {
    "Displays": "distinct_comparisons",
    "Dynamics": "staged prepared lags recorded written_out rates magnitudes multiplicative has_known_numbers proof "
    "forget_operators restoring point",
    "Efficiency": "prepare measure compare",
    "Match": "prepare measure compare",
    "Measurements": "require variance residuals precision residual_slopes",
    "Module": "extra_repr",
    "Movie": "varied pieces",
    "Observer": "require_accuracy",
    "Opinions": "prepare measure compare",
    "Setting": "files interaction samples_per_degree whites unit_mismatch pyramid patches unadapted unevenly_lit "
    "more_sensitive coloured fresh_scenes",
    "Stimuli": "pieces pieces_at",
    "Tiles": "visits",
    "Transmission": "prepare search measure",
}


def _is_internal(_app: Any, _what: str, _name: str, member: Any, *_given: Any) -> bool | None:
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    owner, _, name = str(getattr(function, "__qualname__", "")).partition(".")
    is_field = str(member.__doc__).startswith("Alias for field number")
    return is_field or name in INTERNAL.get(owner, "").split() or None


def _signature(_app: Any, what: str, _name: str, member: Any, _options: Any, signature: Any, returns: Any) -> Any:
    """A result is never built by hand, so only a class that describes its arguments shows its constructor."""
    if what == "class" and "Args:" not in (inspect.getdoc(member) or ""):
        return "", None
    return signature and re.sub(r"<function .*?>+|<factory>|Sizes\(.*?\)", "...", signature), returns


def _with_dashes(_app: Any, _what: str, _name: str, _member: Any, _options: Any, lines: list[str]) -> None:
    lines[:] = [line.replace("** -- ", "** — ") for line in lines]


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", _is_internal, priority=400)
    app.connect("autodoc-process-signature", _signature)
    app.connect("autodoc-process-docstring", _with_dashes, priority=600)  # after napoleon
