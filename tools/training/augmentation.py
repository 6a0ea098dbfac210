"""Changes to a patch of normalised grey values. None looks at the labels, so none can give them away."""

import numpy as np


def varied_greys(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The patch as if it had been normalised otherwise, with other contrast, shading and noise."""
    tissue = np.minimum(2 * grey + 2, 1)
    ramps = np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) for n in grey.shape))
    z, y, x = (ramp * np.float32(rng.normal(0, 0.04)) for ramp in ramps)
    if rng.random() < 0.1:  # The seam of a stitched scan.
        z[rng.integers(len(z)) :] += rng.normal(0, 0.15)
    shading = z + y + np.float32(rng.normal(0, 0.06)) + x
    if rng.random() < 0.25:
        shading += np.float32(rng.uniform(0, 0.12)) * rng.standard_normal(grey.shape, np.float32)
    bright = np.maximum(grey, 0)
    # Scanners differ in how much brighter than bone they show enamel.
    bright += np.float32(rng.uniform(-0.3, 0.4)) * np.maximum(bright - np.float32(rng.uniform(0.5, 1)), 0)
    gain = np.float32(np.exp(rng.normal(0, 0.2)))
    return np.maximum(np.minimum(grey, 0) + gain * bright + tissue * shading, -1)
