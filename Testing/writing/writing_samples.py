"""Small made-up scans and results for the tests of the writers."""

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, uid
from scipy.spatial.transform import Rotation

from CBCTJawSegLib.core.landmark_types import DEFINITIONS, Landmark
from CBCTJawSegLib.core.parameters import Parameters
from CBCTJawSegLib.core.result import Doubt, Quality, Result

OBLIQUE = Rotation.from_euler("xyz", (12, -7, 20), degrees=True).as_matrix()
MIRRORED = OBLIQUE @ np.diag((1, 1, -1))


def image_of(array, spacing=(1.0, 1.0, 1.0), direction=None, origin=(-31.7, -40.3, 112.9)):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    image.SetDirection(np.ravel(np.eye(3) if direction is None else direction))
    return image


def jaws(*, teeth=False, direction=None):
    """A scan and its labels: two arches, the lower one with a ramus on the +x side only."""
    z, y, x = np.indices((26, 31, 35))
    arch = (np.abs(np.hypot(x - 17, y - 19) - 12) < 3) & (y < 27)
    labels = np.zeros(arch.shape, np.uint8)
    labels[arch & (z >= 14)] = 1
    labels[arch & (z >= 3) & (z < 11)] = 2
    labels[3:22, 27:30, 24:31] = 2
    if teeth:
        labels[(labels == 1) & (z < 17)] = 3
        labels[(labels == 2) & (z >= 8) & (y < 20)] = 4
    grey = 1000 * (labels > 0) + np.random.default_rng(0).normal(0, 30, labels.shape)
    return tuple(image_of(array, (1.1, 1.3, 1.7), direction) for array in (grey.astype(np.int16), labels))


def landmarks():
    found = {
        label: Landmark((n - 20.0078125, 2.0 * n - 30, 125.5 + n), "automatic", 0.875)
        for n, label in enumerate(DEFINITIONS)
    }
    return found | {
        "N": Landmark(None, "absent", 0.0, "outside the field"),
        "ROr": Landmark(None, "skipped"),
        "PNS": Landmark((1.5, -2.25, 130.0), "doubtful", 0.25, "faint; check it"),
        "Me": Landmark((0.5, -30.0, 118.0), "edited"),
    }


def result_of(labels, **changes):
    rng = np.random.default_rng(1)
    fields = {
        "labels": labels,
        "landmarks": landmarks(),
        "probabilities": {
            key: image_of(rng.random((5, 6, 7), np.float32), (4, 4, 4)) for key in ("maxilla", "mandible")
        },
        "transforms": {
            key: image_of(rng.random((3, 4, 5, 3), np.float32), (9, 8, 7), OBLIQUE)
            for key in ("maxilla", "mandible")
        },
        "quality": Quality(
            "doubtful",
            {"fit": np.float32(0.5)},
            ("The atlases disagree.",),
            (Doubt((-3.0, -5.0, 140.0), "Streaks near a crown."),),
        ),
        "parameters": Parameters(lambda1=0.2),
        "atlases": "10 built-in",
        "seconds": {"registration": 1.5},
        "state": {"pose": rng.random((4, 4)), "id": np.array("abc"), "a/mask": rng.random(9) > 0.5},
    }
    return Result(**fields | changes)


def centre_mm(labels, value):
    """Where a structure lies, by SimpleITK's own geometry."""
    index = np.argwhere(sitk.GetArrayViewFromImage(labels) == value).mean(axis=0)[::-1]
    return np.array(labels.TransformContinuousIndexToPhysicalPoint(index.tolist()))


def contents(folder):
    """Everything under a folder, hidden files too."""
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def dataset(**attributes):
    item = Dataset()
    item.update(attributes)
    return item


def slices_of(image):
    """Headers as sparse as a dental scanner's: no dates, no thickness, and a sex that the standard lacks."""
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": uid.generate_uid(),
        "SpecificCharacterSet": "ISO_IR 100",
        "PatientName": "Müller^Test",
        "PatientID": "P-1",
        "PatientSex": "U",
        "Columns": image.GetWidth(),
        "Rows": image.GetHeight(),
        "PixelSpacing": list(image.GetSpacing()[1::-1]),
        "ImageOrientationPatient": np.reshape(image.GetDirection(), (3, 3)).T[:2].ravel().round(7).tolist(),
    }
    corners = (image.TransformIndexToPhysicalPoint((0, 0, z)) for z in range(image.GetDepth()))
    return [
        dataset(**shared, SOPInstanceUID=uid.generate_uid(), ImagePositionPatient=np.round(c, 4).tolist())
        for c in corners
    ]
