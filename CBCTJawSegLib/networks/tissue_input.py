"""What the tissue network is given and what it scores. Training and the library both take it from here."""

from collections.abc import Mapping

import numpy as np

from ..core.sampling import sample
from ..model.coordinates import AIR_SPACE_BOXES_MM
from ..model.distances import model_distances_mm
from .cells import network_input

SOFT, AIR, BONE, TOOTH, FOREIGN, CANAL, IMPLANT = TISSUES = range(7)
"""It scores these for each voxel. FOREIGN is braces, plates and bite blocks. CANAL is the mandibular one."""
SKULL, MANDIBLE, OTHER_BONE = JAW_CLASSES = range(3)
"""For each cell, it scores whose any bone there is."""
OTHER_AIR, SINUS, PHARYNX = AIR_SPACES = range(3)
"""For each cell, it scores which space any air there is. SINUS is a maxillary sinus."""
OUTPUTS = (8 * len(TISSUES), len(JAW_CLASSES), len(AIR_SPACES))
NEAR = (("upper", "upper"), ("hollows", "upper"), ("lower", "lower"))
"""It is told how near these parts of the head model are. Each is paired with the jaw that carries it."""
PLACE_VALUES = 5 + len(NEAR) + len(AIR_SPACE_BOXES_MM)
INPUTS = 8 + PLACE_VALUES
PLACE_STEP = 4
"""The place in the head changes slowly, so it is worked out once for a cube of this many voxels a side."""


def tissue_input(grey: np.ndarray, in_model_mm: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return each cell's 8 grey values and its place in the head.

    Args:
        grey: A block of normalised grey values.
        in_model_mm: By jaw, the points of the head model that lie at the block's cubes of PLACE_STEP voxels.
            It is empty if the head was not located.
    """
    z, y, x = (n // PLACE_STEP for n in grey.shape)
    cells = np.empty((z, 2, y, 2, x, 2, INPUTS), np.float32)
    cells[..., :8] = network_input(grey).reshape(z, 2, y, 2, x, 2, 8)
    cells[..., 8:] = _places(in_model_mm)[:, None, :, None, :, None] if in_model_mm else 0
    return cells.reshape(2 * z, 2 * y, 2 * x, INPUTS)


def _places(in_model_mm: Mapping[str, np.ndarray]) -> np.ndarray:
    """The two jaws agree on left and right closely enough, so the mandible's x is left out."""
    coordinates = np.concatenate([in_model_mm["upper"], in_model_mm["lower"][..., 1:]], axis=-1) / 50
    away_mm = [sample(model_distances_mm()[part], in_model_mm[jaw], outside=50) for part, jaw in NEAR]
    in_air_spaces = 1 - np.tanh(beyond_air_spaces_mm(in_model_mm["upper"]) / 6)
    nearness = np.exp(np.stack(away_mm, axis=-1) / -6)
    return np.concatenate([coordinates.clip(-2, 2), nearness, in_air_spaces], axis=-1)


def beyond_air_spaces_mm(model_mm: np.ndarray) -> np.ndarray:
    """Return how far points (..., 3) lie outside each of AIR_SPACE_BOXES_MM, or its mirror image."""
    x, y, z = np.moveaxis(model_mm, -1, 0)
    left = np.abs(x), y, z
    beyond_mm = [
        np.maximum.reduce([np.maximum(a - along, along - b) for along, a, b in zip(left, *box, strict=True)])
        for box in AIR_SPACE_BOXES_MM.values()
    ]
    return np.stack(beyond_mm, axis=-1)
