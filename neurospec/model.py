"""The model that users hold."""

import os
from collections.abc import Mapping
from typing import Any

from neurospec.simulation.simulator import Simulator
from neurospec.spec.resolved import Spec


class Model(Simulator):
    """A spec, with everything that is derived from its equations."""


def load(spec: str | os.PathLike[str], set: Mapping[str, Any] | None = None) -> Model:
    """Load a shipped spec by name, or a TOML or YAML file, with any values overridden.

    >>> model = load("three_pixel", set={"dn.gamma": 0.6})
    >>> model.simulate([[0.2, 0.3, 0.5]], keep="dn")["dn"].dims
    ('sample', 'unit')
    """
    return Model(Spec.read(spec).changed(set or {}))


def loads(text: str, set: Mapping[str, Any] | None = None) -> Model:
    """Load a spec from TOML text."""
    return Model(Spec.from_text(text).changed(set or {}))
