"""Carries the landmarks from the registered model to the scan, and gives each a confidence."""

import numpy as np

from ..core.landmark_types import DEFINITIONS, Landmark, Landmarks
from ..core.sampling import sample
from ..core.system.threads import thread_map
from ..geometry import apply
from ..model.head_model import head_model
from ..model.render import occlusal_height_mm
from .head import Alignment, HeadScan
from .jaws import Targets
from .matching import agreement
from .templates import templates

AROUND_MM = 9.0
"""A landmark's confidence is the correlation of the model with the scan within this distance of it."""
SEEN_ABOVE_MM = {"N": 3.0, "ROr": 3.0, "LOr": 3.0}
"""These landmarks lie near the top of many fields.

They count only if the field extends this far above them.
"""
DOUBTFUL_BELOW = 0.5
LEAST_CROWN = 0.6
"""A crown that is fainter than this, on the scale where dense bone is 1, is missing."""
FLATTENED = 0.35
"""A crown is also missing if the fit squeezes it to less than this share of its volume."""


def detect_landmarks(scan: HeadScan, targets: Targets, alignment: Alignment, users: Landmarks) -> Landmarks:
    """Return all 15 landmarks. Those that the user has edited or skipped are returned as they are."""
    found = thread_map(
        lambda name: users.get(name) or _detect(name, scan, targets, alignment), [*DEFINITIONS]
    )
    return dict(zip(DEFINITIONS, found, strict=True))


def _detect(name: str, scan: HeadScan, targets: Targets, alignment: Alignment) -> Landmark:
    definition = DEFINITIONS[name]
    model = head_model()
    warp = alignment.head[definition.jaw]
    model_mm = model.landmarks_mm[name]
    position = warp.to_scan(model_mm)
    must_be_in_field = position[None]
    if name in SEEN_ABOVE_MM:
        # The deformation pulls the model's edge in to the field's, so the affine pose must agree as well.
        both = np.array([position, apply(warp.matrix, model_mm)])
        must_be_in_field = both + warp.matrix[:3, 2] * SEEN_ABOVE_MM[name]
    if not scan.field.contains(must_be_in_field).all():
        return Landmark(None, "absent", 0.0, "outside the field")
    if definition.jaw not in alignment.jaws:
        return Landmark(None, "absent", 0.0, "jaw missing")
    samples = templates()[definition.jaw].samples[1.0]
    if definition.on_tooth:
        tip = model.landmarks_mm[name.replace("1R", "1O")]
        crown = (np.linalg.norm(samples.points_mm - tip, axis=1) < 5.5) & (samples.values > 0.6)
        crown &= np.abs(occlusal_height_mm(model, samples.points_mm)) < 7
        points = warp.to_scan(samples.points_mm[crown])
        points = points[scan.field.contains(points)]
        flat = sample(warp.squeeze, samples.points_mm[crown].mean(axis=0)) < FLATTENED
        if len(points) > 3 and (flat or np.median(scan.grey.at(points)) < LEAST_CROWN):
            return Landmark(None, "absent", 0.0, "tooth missing")
    near = samples.weighted(np.linalg.norm(samples.points_mm - model_mm, axis=1) < AROUND_MM)
    correlation, coverage = agreement(near, targets[1.0], warp.to_scan(near.points_mm))
    confidence = round(float(np.clip(correlation, 0, 1) * min(1.0, 0.4 + coverage)), 2)
    x, y, z = (round(float(mm), 3) for mm in position)
    return Landmark((x, y, z), "doubtful" if confidence < DOUBTFUL_BELOW else "automatic", confidence)
