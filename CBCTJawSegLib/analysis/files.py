"""The names of the files that each analysis can write."""

from collections.abc import Iterable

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

SITES = "sites.json"
SITES_TABLE = "sites.csv"
CHART = "chart.csv"
SITES_REPORT = "sites.html"
"""In an export, where the main report has the usual name."""
OF_SITES = (SITES, SITES_TABLE, CHART, names.HTML_REPORT)

PRINT = "print.json"
PRINTED_MODELS = ("mandible.stl", "maxilla.stl", "mandible_fragments.stl", "maxilla_fragments.stl")

SCAN = "scan.nii.gz"


def of_intraoral(jaws: Iterable[str]) -> list[str]:
    """Each jaw has files of its own, so the two can be placed one after the other."""
    endings = ".tfm", "_placed.stl", "_fit.csv", "_fit.vtp", "_fit.png", "_fit.json"
    return [jaw + ending for jaw in jaws for ending in endings]


def placed_mesh(jaw: str) -> str:
    return of_intraoral([jaw])[1]


def placing_record(jaw: str) -> str:
    return of_intraoral([jaw])[-1]


def fit_map(jaw: str) -> str:
    """The name of the map of an intraoral scan's fit, in Slicer."""
    return f"{jaw} fit"


def in_frame(name: str, frame: str | None) -> str:
    """Put the name of a head frame, if any, into a file's name, as in "mandible_frankfort.stl"."""
    return name.replace(".", f"_{frame}.", 1) if frame else name


def of_printing(frame: str | None) -> list[str]:
    return [*(printed_name(name, frame) for name in PRINTED_MODELS), in_frame(PRINT, frame)]


def printed_name(name: str, frame: str | None) -> str:
    """Such as "mandible_print_frankfort.stl", which differs from the name of an export in that frame."""
    return in_frame(name, frame and f"print_{frame}")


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
