"""What an embedded ICC profile does, found by passing colours through it: its name is no guide."""

import io
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from neurospec.stimuli.colorimetry import REC_709, rgb_to_xyz
from neurospec.stimuli.levels import linearise

TOLERANCE = 3e-3  # of the white. Copies of sRGB differ by less, and a gamma of 2.2 differs from it by more


class Profile(NamedTuple):
    """`transfer` is None unless the profile is primaries with the sRGB curve or a gamma."""

    name: str
    transfer: str | float | None = None
    chromaticities: tuple[float, ...] | None = None  # None for those of sRGB


@lru_cache(maxsize=16)
def read_profile(icc: bytes | None) -> Profile | None:
    """The curve and the primaries, adapted to D65. Like viewers, this passes over a damaged profile."""
    if not icc:
        return None
    from PIL import ImageCms

    try:
        profile = ImageCms.getOpenProfile(io.BytesIO(icc)).profile
    except ImageCms.PyCMSError:
        return None
    name, space = (profile.profile_description or "unnamed").strip(), profile.xcolor_space.strip().lower()
    if space not in ("rgb", "gray"):
        return Profile(name)
    greys = np.outer([0.5, 0.1, 0.25, 0.75, 0.9], np.ones(3))
    codes = greys if space == "gray" else np.vstack([greys, [0.8, 0.5, 0.2], np.eye(3)])
    light = _as_linear_srgb(codes, icc, space)
    primaries = np.eye(3) if space == "gray" else light[-3:]
    for transfer in ("srgb", round(-float(np.log2(light[0, 1])), 3)):
        if np.allclose(linearise(codes, transfer, 1) @ primaries, light, rtol=0, atol=TOLERANCE):
            return Profile(name, transfer, _chromaticities(primaries))
    return Profile(name, "srgb" if "srgb" in name.lower() else None)  # some versions of sRGB model a display's flare


def _as_linear_srgb(codes: np.ndarray, icc: bytes, space: str) -> np.ndarray:
    from imagecodecs import CMS, cms_profile, cms_transform

    *primaries, white = ([x, y, 1] for x, y in zip(REC_709[::2], REC_709[1::2], strict=True))
    linear = cms_profile("rgb", whitepoint=white, primaries=np.ravel(primaries).tolist(), gamma=1.0)
    row = np.array([codes[:, 0] if space == "gray" else codes], np.float32)
    intent = CMS.INTENT.RELATIVE_COLORIMETRIC
    return cms_transform(row, icc, linear, colorspace=space, outcolorspace="rgb", outdtype="f4", intent=intent)[0]


def _chromaticities(primaries: np.ndarray) -> tuple[float, ...] | None:
    if np.allclose(primaries, np.eye(3), atol=TOLERANCE):
        return None
    xyz = primaries @ rgb_to_xyz().T
    return (*(xyz[:, :2] / xyz.sum(axis=1, keepdims=True)).round(5).ravel().tolist(), *REC_709[6:])
