"""The achromatic retina-V1 cascade, written by hand: plain, slow and in float64.

An oracle to compare the product with. It shares no code with the product, and must not.
Needs numpy, scipy and pyrtools. Arrays are (patches, 40, 40) or (patches, 10025).
"""

from functools import cache

import numpy as np
from scipy.fft import dctn, idctn

SIDE = 40
SAMPLES_PER_DEGREE = 64

# Bands in pyrtools' order: high-pass residual, three scales of four orientations, low-pass residual.
SCALE = np.array([0] + [1] * 4 + [2] * 4 + [3] * 4 + [4])
ORIENTATION = np.array([np.nan] + [0, 45, 90, 135] * 3 + [np.nan])
BAND_SIDE = np.array([40] * 5 + [20] * 4 + [10] * 4 + [5])
START = np.r_[0, np.cumsum(BAND_SIDE**2)]
SAME_SIDE = [(0, 5), (5, 9), (9, 13), (13, 14)]


def per_scale(values):
    """Spread five values, one a scale, over the 10025 coefficients."""
    return np.repeat(np.asarray(values, float)[SCALE], BAND_SIDE**2)


# Means over 4900 patches from 49 van Hateren scenes.
MEAN_AMPLITUDE = per_scale([0.0479, 0.0692, 0.64, 2.82, 10.7])
MEAN_ENERGY = per_scale([0.136, 0.177, 0.687, 1.68, 3.77])
MEAN_RESPONSE = per_scale([0.0473, 0.0684, 0.631, 2.79, 10.6])

ENERGY_EXPONENT = 0.6
SATURATION_EXPONENT = 0.5
SEMISATURATION = 4.0
B = SEMISATURATION * MEAN_ENERGY
K = (SEMISATURATION + 1) * MEAN_AMPLITUDE
ALPHA = B / K


def gaussian_pool(side_out, side_in, sigma):
    """One axis of a Gaussian pool: cut off at the patch's edge, each row summing to 1."""
    out, into = (np.arange(s) * SIDE / s / SAMPLES_PER_DEGREE for s in (side_out, side_in))
    weights = np.exp(-0.5 * ((out[:, None] - into) / sigma) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


def blur(images, sigma):
    pool = gaussian_pool(SIDE, SIDE, sigma)
    return pool @ images @ pool.T


def contrast_sensitivity():
    axis = np.arange(SIDE) * SAMPLES_PER_DEGREE / (2 * SIDE)
    fx, fy = np.meshgrid(axis, axis)
    f = np.maximum(np.hypot(fx, fy), 1e-9)
    radial = np.exp(-f / 7.28) - 0.837 * np.exp(-((f / 1.809) ** 2))
    oblique = 1 - 4 * (1 - np.exp(-f / 6.664)) * (fx * fy) ** 2 / f**4
    return 1.645 * radial * oblique


def brightness(luminance):
    e = luminance**1.25
    background = 0.01 + 5 * e.mean(axis=(1, 2), keepdims=True)
    return 255 * (background + 1) * e / (background + e)


def contrast(brightness):
    local = blur(brightness, 0.066)
    return (brightness - local) / (30 + local)


def masked(contrast):
    y = idctn(dctn(contrast, axes=(1, 2)) * contrast_sensitivity(), axes=(1, 2))
    e = abs(y) ** 1.5
    return np.sign(y) * e / (0.005 + blur(e, 0.02))


def v1(masked):
    from pyrtools.pyramids import SteerablePyramidFreq

    pyramids = (SteerablePyramidFreq(image, height=3, order=3).pyr_coeffs for image in masked)
    return np.array([np.concatenate([band.ravel() for band in p.values()]) for p in pyramids])


def band_mixing():
    """The 14 x 14 weights between bands, each row summing to 1."""
    angle = abs(ORIENTATION[:, None] - ORIENTATION)
    across_orientation = np.exp(-0.5 * (np.minimum(angle, 180 - angle) / 30) ** 2)
    across_orientation = np.nan_to_num(across_orientation, nan=across_orientation[1, 1:5].mean())
    weights = across_orientation * np.exp(-0.5 * ((SCALE[:, None] - SCALE) / 1.1) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


@cache
def neighbourhood(sigma=0.08, xp=np, dtype=np.float64):
    """G, the unit-volume Gaussian over space, scale and orientation, as a function of (n, 10025)."""
    sides = [int(BAND_SIDE[first]) for first, _ in SAME_SIDE]
    pools = {(a, b): xp.asarray(gaussian_pool(a, b, sigma), dtype) for a in sides for b in sides}
    mixing = xp.asarray(band_mixing(), dtype)

    def apply(values):
        n = len(values)
        groups = [values[:, START[a] : START[b]].reshape(n, b - a, -1) for a, b in SAME_SIDE]
        result = []
        for (a, b), side_out in zip(SAME_SIDE, sides, strict=True):
            total = 0
            for (c, d), side_in, group in zip(SAME_SIDE, sides, groups, strict=True):
                pool, mix = pools[side_out, side_in], mixing[a:b, c:d]
                if side_in >= side_out:  # mix the bands on whichever grid is smaller
                    pooled = pool @ group.reshape(n, d - c, side_in, side_in) @ pool.T
                    total = total + mix @ pooled.reshape(n, d - c, -1)
                else:
                    mixed = (mix @ group).reshape(n, b - a, side_in, side_in)
                    total = total + (pool @ mixed @ pool.T).reshape(n, b - a, -1)
            result.append(total.reshape(n, -1))
        return xp.concatenate(result, axis=1)

    return apply


def dn(v1):
    e = abs(v1) ** ENERGY_EXPONENT
    return np.sign(v1) * K * e / (B + MEAN_ENERGY * neighbourhood()(e / MEAN_ENERGY))


def saturation(x, scale=MEAN_RESPONSE, xp=np):
    g, u = SATURATION_EXPONENT, abs(x) / scale
    parabola = 0.1**g * ((2 - g) * u / 0.1 + (g - 1) * (u / 0.1) ** 2)
    return xp.sign(x) * scale * xp.where(u > 0.1, xp.maximum(u, 0.1) ** g, parabola)


# W = diag(W_LEFT) G diag(W_RIGHT): the first-order mapping, with the slope taken at the mean response.
W_LEFT = MEAN_RESPONSE / K * MEAN_ENERGY
W_RIGHT = ALPHA / SATURATION_EXPONENT / MEAN_ENERGY


def wc_drift(x, v1):
    return abs(v1) ** ENERGY_EXPONENT - ALPHA * x - W_LEFT * neighbourhood()(W_RIGHT * saturation(x))


def wc_state(v1):
    """The steady state, before the sign of the input is put back."""
    e = abs(v1) ** ENERGY_EXPONENT
    x = e / ALPHA
    for _ in range(500):
        drift = wc_drift(x, v1)
        if (np.linalg.norm(drift, axis=1) <= 1e-10 * np.linalg.norm(e, axis=1)).all():
            return x
        x = x + 0.6 * drift / ALPHA
    raise RuntimeError("no steady state")


def cascade(luminance):
    """Every node's response, under the names that the shipped specs use."""
    nodes = {"luminance": np.asarray(luminance, float)}
    nodes["brightness"] = brightness(nodes["luminance"])
    nodes["contrast"] = contrast(nodes["brightness"])
    nodes["masked"] = masked(nodes["contrast"])
    nodes["v1"] = v1(nodes["masked"])
    nodes["dn"] = dn(nodes["v1"])
    nodes["wc"] = np.sign(nodes["v1"]) * wc_state(nodes["v1"])
    return nodes
