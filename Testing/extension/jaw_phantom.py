"""A lopsided head of boxes, in which each structure has a grey value of its own."""

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib.anatomy.tubes import draw_tube
from CBCTJawSegLib.core.landmark_types import Landmark
from CBCTJawSegLib.core.result import Anatomy, Canal, Tooth
from CBCTJawSegLib.geometry import Grid, Volume

_RIGHT = {"ROr": (-33, 20, 50), "RGo": (-47, 78, -8), "UR6MB": (-26, 30, 4), "LR6MB": (-23, 29, 4)}
_LEFT = {label.replace("R", "L"): (-x, y, z) for label, (x, y, z) in _RIGHT.items()}
_INCISORS = {"UR1O": (-4, 0, 0), "LR1O": (-3, 3, 0), "UR1R": (-3, 10, 22), "LR1R": (-2, 12, -19)}
LANDMARKS_MM = {"N": (0, 8, 78), "PNS": (0, 55, 26), "Me": (0, 14, -40)} | _RIGHT | _LEFT | _INCISORS
_BOXES_MM = [
    (1, (-30, 30), (0, 60), (15, 70)),
    (1, (30, 55), (0, 30), (50, 70)),
    (2, (-50, 50), (5, 25), (-40, -15)),
    (2, (-52, -40), (5, 90), (-40, -15)),
    (2, (40, 52), (5, 90), (-40, -15)),
    (2, (-52, -40), (75, 90), (-40, 45)),
    (2, (40, 52), (75, 90), (-40, 45)),
    (3, (-25, 25), (0, 15), (2, 15)),
    (4, (-25, 25), (5, 20), (-15, 0)),
]


def phantom(seed=0):
    spacing = np.array([2.5, 3.0, 3.5])
    origin = np.array([-66.0, -20.0, -60.0])
    shape = (44, 46, 54)
    points = np.indices(shape)[::-1] * spacing[:, None, None, None] + origin[:, None, None, None]
    voxels = np.random.default_rng(seed).integers(0, 200, shape).astype(np.int16)
    for value, *box in _BOXES_MM:
        inside = np.all(
            [(low < axis) & (axis < high) for axis, (low, high) in zip(points, box, strict=True)], axis=0
        )
        voxels[inside] = voxels[inside] % 1000 + 1000 * value
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(origin.tolist())
    return image


def labels_in(image, teeth=False):
    values = np.take([0, 1, 2, 3, 4] if teeth else [0, 1, 2, 1, 2], sitk.GetArrayViewFromImage(image) // 1000)
    labels = sitk.GetImageFromArray(values.astype(np.uint8))
    labels.CopyInformation(image)
    return labels


def centre_mm(mask):
    index = np.argwhere(sitk.GetArrayViewFromImage(mask)).mean(axis=0)[::-1]
    return mask.TransformContinuousIndexToPhysicalPoint(index.tolist())


def landmarks_in(image):
    """They follow the phantom's position, but not its turning."""
    shift = np.subtract(centre_mm(image >= 1000), centre_mm(phantom() >= 1000))
    found = {
        label: Landmark(tuple((shift + at).tolist()), "automatic", 0.9) for label, at in LANDMARKS_MM.items()
    }
    found["PNS"] = Landmark(found["PNS"].position_mm, "doubtful", 0.3)
    found["LL6MB"] = Landmark(None, "absent", 0.0, "tooth missing")
    return found


def anatomy_in(image, asked):
    """The lower row as three teeth of which 41 is a guess, and one canal whose front is inferred."""
    if not asked:
        return {}
    grid = Grid.of(image)
    x = grid.points_mm()[..., 0]
    row = sitk.GetArrayViewFromImage(image) // 1000 == 4
    teeth = (row * np.select([x < -8, x < 8], [42, 41], 31)).astype(np.uint8)
    canal = Canal(
        "Right", tuple((-46.0, y, -28.0) for y in (80.0, 60.0, 40.0, 20.0)), (True, True, True, False), 4.0
    )
    tubes = Volume(np.zeros(grid.shape, np.uint8), grid)
    draw_tube(tubes, canal)
    found = tuple(Tooth(value, (0, 0, 0), value == 41) for value in (31, 41, 42))
    extras = {"teeth": Volume(teeth, grid).to_image(), "canals": tubes.to_image()}
    return {"extras": extras, "anatomy": Anatomy(found, (canal,), notes=("The left canal cannot be seen.",))}
