"""What Table 1 rests on: the total correlation of each layer in a window, raw and corrected for white noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurospec.analysis.intervals import percent_of
from neurospec.analysis.noise_floor import noise_floors, white_noise_into
from neurospec.analysis.redundancy.layers import Redundancy, along_layers, less
from neurospec.analysis.windows import PAPER_WINDOWS, Window
from neurospec.experiments.experiment import Outcome
from neurospec.experiments.setting import Setting
from neurospec.information import Estimate
from neurospec.uncertainty import Measured

ORIGINAL = "original"
IN_SPACE = (ORIGINAL, "luminance", "brightness", "masked")
DENSE, SPARSE = PAPER_WINDOWS[:3], PAPER_WINDOWS[3:]
PRINTED = {  # Table 1
    "dn": dict(zip(PAPER_WINDOWS, ("54 ± 2", "67 ± 3", "84 ± 3", "79 ± 3", "84 ± 4", "87 ± 2"), strict=True)),
    "wc": dict(zip(PAPER_WINDOWS, ("54 ± 1", "67 ± 3", "85 ± 4", "79 ± 3", "84 ± 3", "86 ± 3"), strict=True)),
}


@dataclass(frozen=True)
class Layers:
    """The layers in one window. A difference is None if either side has no estimate.

    The authors' code takes one `floor` off every wavelet layer: that of white noise through the pyramid alone.
    """

    rows: Mapping[str, Redundancy]
    floor: Estimate | None

    def total(self, layer: str, corrected: bool = False) -> Estimate | None:
        if layer not in self.rows:
            return None
        if corrected and layer not in IN_SPACE:
            return replace(self.rows[layer], white_noise=self.floor).above_white_noise
        return self.rows[layer].per_coefficient

    def fall(self, before: str, after: str, corrected: bool = False) -> Estimate | None:
        return less(self.total(before, corrected), self.total(after, corrected))

    def removed(self, before: str, after: str, corrected: bool = False) -> Measured:
        """In percent of the input's."""
        return percent_of(self.fall(before, after, corrected), self.total(ORIGINAL))


def measure(setting: Setting, windows: Sequence[Window], out: Outcome) -> dict[Window, Layers]:
    attempted = out.attempt({"the correction": lambda: noise_floors(setting.model, "v1", windows)})
    floors = attempted.get("the correction", dict.fromkeys(windows))
    if attempted:
        listed = "; ".join(f"{w}: {f'{floor.bits:.3f}' if floor else 'infinite'}" for w, floor in floors.items())
        out.notes.append(
            f"The correction for white noise is computed exactly. In bits a coefficient it is: {listed}. Where it is "
            "infinite, the window's linear coefficients are linearly dependent, and no corrected value exists."
        )
    found = totals(setting, IN_SPACE[1:], windows)
    # Single precision would round off the smallest principal components of a dense window.
    found += totals(setting, ["v1", "dn", setting.node], windows, precision="double")
    if not setting.unit_mismatch:
        is_adapted = not np.allclose(setting.whites, setting.whites[0], rtol=1e-9, atol=0)
        found = originals(totals(setting.unadapted(), ["luminance"], windows) if is_adapted else found) + found
    return by_window(found, floors)


def totals(setting: Setting, nodes: Sequence[str], windows: Sequence[Window], **options: Any) -> list[Redundancy]:
    patches = setting.model.stimuli(setting.scenes, setting.sizes.patches, setting.seed)
    options = {"samples": setting.sizes.windows, "seed": setting.seed, "white_noise": False} | options
    return along_layers(setting.model, patches, nodes, windows, **options)


def estimated_floors(
    setting: Setting, windows: Sequence[Window], method: str = "rbig"
) -> dict[Window, Estimate | None]:
    """What an estimator finds in the response of v1 alone to Gaussian white noise."""
    model, sizes = setting.model, setting.sizes
    rows = along_layers(
        model, white_noise_into(model, "v1", sizes.patches, setting.seed), "v1", windows, samples=sizes.windows,
        white_noise=False, method=method, dequantise=False, seed=setting.seed,
    )  # fmt: skip
    return {window: row.per_coefficient for window, row in zip(windows, rows, strict=True)}


def originals(rows: Sequence[Redundancy]) -> list[Redundancy]:
    return [replace(row, node=ORIGINAL) for row in rows if row.node == "luminance"]


def by_window(rows: Sequence[Redundancy], floors: Mapping[Window, Estimate | None]) -> dict[Window, Layers]:
    return {w: Layers({row.node: row for row in rows if row.window == w}, floor) for w, floor in floors.items()}
