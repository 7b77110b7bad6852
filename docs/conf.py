"""How Sphinx builds the manual as a site: `sphinx-build docs site`."""

import inspect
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
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_mock_imports = ["torch"]
maximum_signature_line_length = 90
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme, html_title = "furo", f"neurospec {release}"
html_show_copyright = html_show_sourcelink = False
html_static_path, html_css_files = ["style"], ["manual.css"]
copybutton_exclude = ".linenos, .gp, .go"  # prompts and output


def _without_fields(_app: Any, what: str, _name: str, member: Any, _options: Any, *given: Any) -> Any:
    """A result is never built by hand, so its attributes are listed and its constructor is not."""
    return ("", None) if what == "class" and "Args:" not in (inspect.getdoc(member) or "") else None


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", _without_fields)
