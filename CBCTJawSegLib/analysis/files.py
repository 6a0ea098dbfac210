"""The names of the files that each analysis can write."""

from ..core.formats import names
from ..core.structures import EXTRAS, LABEL_MAPS

MEASUREMENTS = "measurements.json"
MEASUREMENTS_TABLE = "measurements.csv"
PLANES = "planes.mrk.json"
HEAD_FRAME = "head_frame.tfm"
ASYMMETRY = "asymmetry.vtp"
ASYMMETRY_PICTURE = "asymmetry.png"
OF_MEASURING = (
    *(MEASUREMENTS, MEASUREMENTS_TABLE, PLANES, HEAD_FRAME, ASYMMETRY, ASYMMETRY_PICTURE),
    *(names.LANDMARKS, names.HTML_REPORT),
)

TRANSFORM = "transform.tfm"
COMPARISON = "comparison.json"
MOVEMENTS = "movements.csv"
DISTANCES = {"maxilla": "maxilla_distances.vtp", "mandible": "mandible_distances.vtp"}
OF_COMPARING = (TRANSFORM, COMPARISON, MOVEMENTS, *DISTANCES.values(), names.HTML_REPORT)

PRINT = "print.json"
OF_PRINTING = ("mandible.stl", "maxilla.stl", "mandible_fragments.stl", "maxilla_fragments.stl", PRINT)

SCAN = "scan.nii.gz"


def in_frame(name: str, frame: str) -> str:
    """Put the name of a head frame into a file's name, as in "mandible_frankfort.stl"."""
    return name.replace(".", f"_{frame}.", 1)


def of_straightening(frame: str) -> list[str]:
    meshes = [
        names.mesh_name(value, kind, structures)
        for structures in LABEL_MAPS.values()
        for value in structures
        for kind in names.MESH_SUFFIXES
    ]
    others = (
        names.LABELS,
        names.SEGMENTATION,
        names.LANDMARKS,
        SCAN,
        HEAD_FRAME,
        *map(names.extra_name, EXTRAS),
    )
    return [in_frame(name, frame) for name in (*meshes, *others)]
