"""Changes to a patch of normalised grey values. None reads the labels, so none can give them away."""

import numpy as np
from scipy import ndimage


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


def with_a_slab_painted_out(
    grey: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Replace a slab with plain soft tissue, so that a network draws no bone from the place alone."""
    normal = rng.normal(size=3)
    normal /= np.linalg.norm(normal)
    z, y, x = np.ix_(*(np.arange(n, dtype=np.float32) - n * rng.uniform(0.2, 0.8) for n in grey.shape))
    depth = np.float32(rng.uniform(3, 30)) - np.abs(normal[0] * z + normal[1] * y + normal[2] * x)
    # Its grain may be as coarse as that of marrow, so that the grain alone is no sign of bone.
    noise = ndimage.gaussian_filter(rng.standard_normal(grey.shape, np.float32), rng.uniform(0, 1.6))
    noise /= noise.std()
    soft = np.float32(rng.normal(0.02, 0.07)) + np.float32(rng.uniform(0, 0.05)) * noise
    share = np.clip(depth / 2 + 0.5, 0, 1, dtype=np.float32)
    return grey + share * (soft - grey), labels * (depth <= 0)
