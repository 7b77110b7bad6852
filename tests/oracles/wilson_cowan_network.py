"""`wilson_cowan_network` in plain NumPy, by Heun's method with a fixed step. It shares no code with neurospec."""

import numpy as np


def ring(regions):
    apart = np.arange(regions)[:, None] - np.arange(regions)
    return (apart != 0) * (1 + np.cos(2 * np.pi * apart / regions)) / regions


def excitation(weights, duration, steps_per_ms, trials, delay=4, sigma=0.01, coupling=0.6, seed=0):
    """E at each whole millisecond after the start, as (trial, time, region)."""
    rng, step, lag = np.random.default_rng(seed), 1 / steps_per_ms, round(delay * steps_per_ms)
    state = np.zeros((4, trials, len(weights)))
    arriving = np.zeros((lag + 1, trials, len(weights)))  # a circular buffer of what each region will receive
    kept = []

    def drift(state, received):
        e, i, noise_e, noise_i = state
        rate_e = 1 / (1 + np.exp(-1.5 * (16 * e - 12 * i + received + 1 - 3)))
        rate_i = 1 / (1 + np.exp(-1.5 * (15 * e - 3 * i - 3)))
        change_e = (-e + (1 - e) * rate_e + noise_e) / 2.5
        change_i = (-i + (1 - i) * rate_i + noise_i) / 3.75
        return np.stack([change_e, change_i, -noise_e / 5, -noise_i / 5])

    for count in range(1, duration * steps_per_ms + 1):
        before = drift(state, arriving[(count - 1) % len(arriving)])
        state[2:] += sigma * step**0.5 * rng.standard_normal(state[2:].shape)
        after = drift(state + step * before, arriving[count % len(arriving)])
        state += step * (before + after) / 2
        arriving[(count + lag) % len(arriving)] = coupling * state[0] @ weights.T
        if count % steps_per_ms == 0:
            kept.append(state[0].copy())
    return np.stack(kept, axis=1)
