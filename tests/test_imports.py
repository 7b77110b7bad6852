"""No module imports itself through others, even within a function or for types alone."""

import networkx
import pytest

PACKAGES = ("neurospec", "neurospec_numpy", "neurospec_scipy", "neurospec_jax")


def test_imports_form_no_cycle():
    grimp = pytest.importorskip("grimp", reason="needs the lint extra")
    found = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = networkx.DiGraph({module: found.find_modules_directly_imported_by(module) for module in found.modules})
    assert [group for group in networkx.strongly_connected_components(imports) if len(group) > 1] == []
