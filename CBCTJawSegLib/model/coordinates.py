"""Named places in the head model.

They are model-labelled: an AI model read them off the head model's slices, and no clinician has checked them.

Points are (x, y, z) in the model's LPS millimetres, with the origin between the dental arches. The model is
symmetric about x = 0, so paired structures are given for the left side. A box is its two opposite corners.
The 15 landmarks and the jaw's hinge are stored with the model, in ``head_model.npz``.
"""

import numpy as np

MIRRORS = {"Right": (-1, 1, 1), "Left": (1, 1, 1)}
"""Multiplying a point of the left side by these gives that point on each side."""

# The jaws

CONDYLE_MM = (49, 55, 39)
"""The head of the condyle. The skull's warp takes this point to the fossa."""
CONDYLES_MM = np.array([np.multiply(CONDYLE_MM, mirror) for mirror in MIRRORS.values()], np.float32)
"""The right and the left one."""
CHIN_DIRECTION = np.array([0, -0.7, -0.7])
"""The chin points forward and down."""
CANAL_COURSE_MM = np.array(
    [(40, 42, 16), (40.8, 38, 6.3), (38.7, 32.5, -2.6), (35.6, 25.7, -10.4), (31.5, 18, -16.6),
     (26.3, 8.7, -21), (23.7, 4, -22.5), (20.5, -3, -22.6), (16.5, -9, -22.5)]
)  # fmt: skip
"""The mandibular canal of one subject, from above the mandibular foramen to past the mental foramen."""
MENTAL_FORAMEN_MM = np.array([23.0, -5.0, -20.5])

# The teeth

ARCH_MM = {
    "upper": ((0, -19), (10, -16), (17, -8), (21, 3), (24, 17), (26, 45)),
    "lower": ((0, -20), (9, -18), (17, -9), (22, 5), (26, 17), (38, 48)),
}
"""Points (x, y) through the crowns, from the midline to behind the wisdom tooth."""
ARCH_CENTRE_MM = (0.0, 12.0)
"""The point (x, y) around which a tooth's angle from the front is measured."""

# The air spaces

AIR_SEARCH_BOX_MM = ((-50.0, -18.0, -50.0), (50.0, 85.0, 58.0))
"""The part that is searched for air. Its floor, at about the hyoid bone, is where the pharynx ends."""
AIR_SPACE_BOXES_MM = {
    "sinus": ((14.0, -10.0, 14.0), (40.0, 28.0, 48.0)),
    "pharynx": ((-18.0, 26.0, -70.0), (18.0, 62.0, 38.0)),
}
"""Where the maxillary sinus and the pharynx usually lie."""

# The regions of the verdict

_PAIRED_REGIONS_MM = {
    "condyle": ("lower", (CONDYLE_MM, (48, 52, 28))),
    "ramus": ("lower", ((44, 44, -8), (42, 38, 12), (42, 25, 30))),
    "body": ("lower", ((20, 0, -28), (30, 20, -20))),
    "maxilla": ("upper", ((10, -12, 24), (26, 8, 22), (34, 0, 38))),
}
VERDICT_REGIONS_MM = {
    **{
        f"{side} {name}": (jaw, [(mirror[0] * x, y, z) for x, y, z in points])
        for name, (jaw, points) in _PAIRED_REGIONS_MM.items()
        for side, mirror in MIRRORS.items()
    },
    "Chin": ("lower", [(0, -15, -22), (0, -15, -34)]),
    "Upper teeth": ("upper", [(x, y, 5) for x, y in ((-26, 16), (-19, -6), (0, -18), (19, -6), (26, 16))]),
    "Lower teeth": ("lower", [(x, y, -5) for x, y in ((-25, 15), (-18, -7), (0, -19), (18, -7), (25, 15))]),
}
"""Each region's jaw, and points that span the region."""
JUDGED_SKULL_BOXES_MM = (
    ((-36.0, -40.0, -15.0), (36.0, 28.0, 18.0)),
    ((-48.0, -40.0, 18.0), (48.0, 4.0, 44.0)),
)
"""The part of the skull that is judged: the tooth-bearing maxilla, and the front walls of the face."""
NOSE_BOX_MM = ((-14.0, -10.0, 24.0), (14.0, 28.0, 44.0))
"""The thin bones inside the nose, which are not judged."""

# The registration

FACE_CENTRE_MM = (0, 15, 15)
"""The further from here a part of a jaw lies, the less it counts in the registration."""
POSE_SPHERES_MM = {"upper": ((0.0, 25.0, 35.0), 65.0), "lower": ((0.0, 15.0, -5.0), 55.0)}
"""The centre and radius of the part from which the analyses take each jaw's pose."""

# Cephalometry

CEPHALOMETRIC_POINTS_MM = {
    "RPo": (-54.0, 69.5, 41.5),
    "LPo": (54.0, 69.5, 41.5),
    "Ba": (0.0, 66.5, 23.0),
    "S": (0.0, 46.0, 61.5),
    "ANS": (0.0, -18.5, 22.0),
    "A": (0.0, -17.5, 17.0),
    "Pog": (0.0, -21.0, -29.0),
    "Gn": (0.0, -19.5, -34.0),
    "B": (0.0, -19.5, -16.0),
    "RCo": (-49.0, 55.5, 40.5),
    "LCo": (49.0, 55.5, 40.5),
}
"""In the order in which they are found."""
FALLBACK_POINTS_MM = {"Me": (0, -15, -36), "LR1O": (-2.6, -21, -1), "UR1O": (-4.4, -19.5, -1.7)}
"""These bound the search for the points above, if the scan lacks the landmarks of these names."""
UPPER_FACE_BOX_MM = ((-60.0, -24.0, 32.0), (60.0, 48.0, 74.0))
"""The orbits, the cheekbones and the bridge of the nose, whose symmetry gives the midsagittal plane."""
SYMMETRY_CENTRE_MM = (0, 0, -15)
"""The search for the mandible's plane of symmetry starts with the plane through this point."""

# Comparing, printing and pictures

CRANIAL_BASE_MM = ((-60, 110, 48, 95), (45, 110, 15, 95))
"""Above the orbits' floors, or behind the pterygoid plates, as limits: front, back, bottom and top.

The vault is left out, because a cranioplasty changes it.
"""
TOOTH_BEARING_MM = {"upper": (-60, 27, -20, 22), "lower": (-60, 12, -60, 20)}
"""The same limits for what moves with the teeth: below a Le Fort I cut, and before a sagittal split."""
SLICE_CENTRES_MM = {"right incisors": (-3, 30, 15), "molars": (0, 10, 15), "joints": (0, 35, 35)}
"""The centres of the slices on which two scans are shown together."""
PRINTED_BOX_MM = ((-80.0, -50.0, -25.0), (80.0, 64.0, 50.0))
"""The crop for printing: up to the orbits' floors and the joints' roofs, and back to the ear canals."""
CEPHALOGRAM_BOX_MM = ((-75.0, -55.0, -62.0), (75.0, 105.0, 95.0))
"""From the tip of the nose to behind the ears, and from under an open chin to the forehead."""
PANORAMA_CURVE_MM = (
    (0, -16, 0),
    (13, -12, 0),
    (22, 4, 0),
    (30, 22, 0),
    (40, 40, 0),
    (49, 56, 0),
    (55, 70, 0),
)
"""The panoramic layer, from the incisors through the ramus to behind the joint."""
PANORAMA_CHIN_MM = (0, -15, -28)
"""Below the bite, the layer leans toward this point of the mandible."""
PANORAMA_HEIGHTS_MM = (-52.0, 52.0)
"""The bottom and the top of the panoramic view."""
