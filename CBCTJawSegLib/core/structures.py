"""The registry of what is segmented: each structure's value, jaw, names, colour and terminology."""

import re
from collections.abc import Iterator
from colorsys import hsv_to_rgb
from dataclasses import dataclass, replace

BACKGROUND, MAXILLA, MANDIBLE, UPPER_TEETH, LOWER_TEETH = range(5)
"""The label values. The next free one is 6, because stored edits use 5 for a voxel that was erased."""
NO_DATA = 255
"""Marks the voxels of an atlas whose label is unknown: outside its field, or on a crown of unknown jaw."""

JAWS = ("upper", "lower")
"""The parts of a head that move apart: the skull with the maxilla, and the mandible."""
SIDE_CODES = {"Right": "24028007", "Left": "7771000"}


@dataclass(frozen=True, kw_only=True)
class Structure:
    """One thing that is segmented.

    Attributes:
        key: Its name in files and on the command line.
        jaw: The one of JAWS that it moves with.
        part_of: The structure that it belongs to. It counts toward that one when that one is measured.
        other_names: A regular expression for what other tools call it. It must match the whole name.
        partial_names: The same for labels that cover only part of it. Atlases do not use those.
        side: "Right" or "Left", where the SNOMED code does not say it.
        category: The SNOMED code and meaning of its category, such as "Anatomical Structure".
    """

    value: int
    key: str
    name: str
    jaw: str
    colour: tuple[float, float, float]
    snomed_code: str
    snomed_meaning: str
    part_of: int | None = None
    other_names: str = ""
    partial_names: str = ""
    side: str = ""
    category: tuple[str, str] = ("123037004", "Anatomical Structure")

    @property
    def terminology(self) -> str:
        """The value of Slicer's ``TerminologyEntry`` segment tag."""
        modifier = f"SCT^{SIDE_CODES[self.side]}^{self.side}" if self.side else "^^"
        return (
            "Segmentation category and type - 3D Slicer General Anatomy list"
            f"~SCT^{'^'.join(self.category)}~SCT^{self.snomed_code}^{self.snomed_meaning}"
            f"~{modifier}~Anatomic codes - DICOM master list~^^~^^"
        )


Structures = dict[int, Structure]
"""What the values of one label map mean."""


def _teeth_pattern(row: str, quadrants: str) -> str:
    """Returns a regular expression for the names of a row of teeth, or of one tooth in it.

    Examples are "teeth upper", "upper first molar fdi 16" and "tooth fdi 16".
    """
    which = "(central|lateral|first|second|third|wisdom|deciduous|primary|permanent|baby)"
    tooth = "(teeth|tooth|dentition|(incisor|canine|cuspid|premolar|molar)s?)"
    kind = f"({which} )*{tooth}( wisdom tooth)?( pulp)?"
    # A bare number is not enough: tooth 21 is an upper one in FDI's notation, and a lower one in America.
    return rf"({which} )?({row}) {kind}( fdi \d+)?|{kind} ({row})|({kind} )?fdi [{quadrants}][1-8]"


STRUCTURES = {
    structure.value: structure
    for structure in (
        Structure(
            value=MAXILLA,
            key="maxilla",
            name="Maxilla and skull",
            jaw="upper",
            colour=(0.95, 0.76, 0.35),
            snomed_code="89546000",
            snomed_meaning="Skull",
            other_names="maxillae|maxillary|max|upper jaw|(maxilla )?((upper )?skull|cranium)|skull maxilla",
            partial_names="upper jawbone|cranial base",
        ),
        Structure(
            value=MANDIBLE,
            key="mandible",
            name="Mandible",
            jaw="lower",
            colour=(0.25, 0.6, 0.9),
            snomed_code="91609006",
            snomed_meaning="Mandible",
            # Our bones are solid, so the canals inside the mandible belong to it.
            other_names="mandibula|mandibular|mand|lower jaw(bone)?"
            "|(inferior alveolar|mandibular( incisive)?|lingual) canals?",
        ),
        Structure(
            value=UPPER_TEETH,
            key="upper_teeth",
            name="Upper teeth",
            jaw="upper",
            colour=(0.9, 0.4, 0.3),
            snomed_code="38199008",
            snomed_meaning="Tooth",
            part_of=MAXILLA,
            other_names=_teeth_pattern("upper( jaw)?|maxilla|maxillary", "1256"),
        ),
        Structure(
            value=LOWER_TEETH,
            key="lower_teeth",
            name="Lower teeth",
            jaw="lower",
            colour=(0.5, 0.9, 0.7),
            snomed_code="38199008",
            snomed_meaning="Tooth",
            part_of=MANDIBLE,
            other_names=_teeth_pattern("lower( jaw)?|mandible|mandibular", "3478"),
        ),
    )
}

TEETH_OF = {MANDIBLE: LOWER_TEETH, MAXILLA: UPPER_TEETH}
"""The label of each jaw's teeth, by the label of the jaw."""
OTHER_DENSE = max(STRUCTURES) + 1
"""A label used only inside the pipeline, for the vertebrae, the hyoid and other dense things to leave out."""
JAW_OF = tuple(
    STRUCTURES[value].part_of or value if value in STRUCTURES else BACKGROUND for value in range(OTHER_DENSE)
)
"""For each label value, the bone that it is part of. A bone gives its own value."""

_TOOTH_CODES = {
    1: (422653006, 424877001, 860767006, 57826002, 36492000, 865995000, 863902006, 68085002),
    2: (424399000, 423185002, 860780009, 61897005, 23226009, 865988009, 863901004, 87704003),
    3: (425106001, 423331005, 860782001, 2400006, 24573005, 866006002, 863898000, 74344005),
    4: (424575004, 423937004, 860785004, 80140008, 8873007, 866005003, 863899008, 38994002),
}
"""SNOMED codes by FDI quadrant, from the midline back, as in DICOM's context group 4018."""
_TOOTH_KINDS = (
    *("central incisor", "lateral incisor", "canine", "first premolar", "second premolar"),
    *("first molar", "second molar", "third molar"),
)
FDI = {"upper": (*range(18, 10, -1), *range(21, 29)), "lower": (*range(48, 40, -1), *range(31, 39))}
"""Each jaw's tooth numbers, from the patient's right to their left."""
UNNUMBERED = {"upper": range(101, 121), "lower": range(121, 141)}
IMPLANTS = {"upper": range(201, 221), "lower": range(221, 241)}
"""The values in the map of teeth besides FDI's 11 to 48. Milk teeth and extra teeth are unnumbered."""
GUESS = " (a guess)"
"""The end of a tooth's name that marks its number as a guess."""
CANALS = {"Right": (1, 3), "Left": (2, 4)}
"""Each side's two values in the map of canals: for where it is seen, and for where it is only inferred."""
SINUSES = {"Right": 1, "Left": 2}
PHARYNX = 3


def _single_teeth() -> Iterator[Structure]:
    for quadrant, codes in _TOOTH_CODES.items():
        jaw = JAWS[quadrant > 2]
        side = "right" if quadrant in (1, 4) else "left"
        for place, (code, kind) in enumerate(zip(codes, _TOOTH_KINDS, strict=True), 1):
            number = 10 * quadrant + place
            bone = "Permanent maxillary" if jaw == "upper" else "Mandibular"
            yield Structure(
                value=number, key=f"tooth_{number}", name=f"Tooth FDI {number}", jaw=jaw,
                colour=hsv_to_rgb((0.38 * place + 0.17 * quadrant) % 1, 0.55, 0.95),
                snomed_code=str(code), snomed_meaning=f"{bone} {side} {kind} tooth",
            )  # fmt: skip
    for jaw in JAWS:
        for n, (tooth, implant) in enumerate(zip(UNNUMBERED[jaw], IMPLANTS[jaw], strict=True), 1):
            yield Structure(
                value=tooth, key=f"unnumbered_{jaw}_{n}", name=f"Unnumbered {jaw} tooth {n}", jaw=jaw,
                colour=(0.95, 0.95, 0.9), snomed_code="38199008", snomed_meaning="Tooth",
            )  # fmt: skip
            yield Structure(
                value=implant, key=f"implant_{jaw}_{n}", name=f"{jaw.capitalize()} implant {n}", jaw=jaw,
                colour=(0.5, 0.55, 0.6), snomed_code="40388003", snomed_meaning="Implant",
                category=("260787004", "Physical object"),
            )  # fmt: skip


def _canals() -> Iterator[Structure]:
    for side, (seen, inferred) in CANALS.items():
        canal = Structure(
            value=seen, key=f"{side.lower()}_canal", name=f"{side} mandibular canal", jaw="lower", side=side,
            colour=(0.95, 0.15, 0.15), snomed_code="7854005", snomed_meaning="Mandibular canal",
        )  # fmt: skip
        yield canal
        key = f"{canal.key}_inferred"
        name = f"{canal.name}, inferred"
        yield replace(canal, value=inferred, key=key, name=name, colour=(1.0, 0.9, 0.3), part_of=seen)


def _air() -> Iterator[Structure]:
    for side, value in SINUSES.items():
        yield Structure(
            value=value, key=f"{side.lower()}_sinus", name=f"{side} maxillary sinus", jaw="upper", side=side,
            colour=(0.45, 0.85, 0.95), snomed_code="15924003", snomed_meaning="Maxillary sinus",
        )  # fmt: skip
    yield Structure(
        value=PHARYNX, key="pharynx", name="Pharynx", jaw="upper", colour=(0.7, 0.5, 0.95),
        snomed_code="54066008", snomed_meaning="Pharynx",
    )  # fmt: skip


_SKIN = Structure(
    value=1, key="skin", name="Skin", jaw="upper", colour=(0.9, 0.7, 0.6),
    snomed_code="39937001", snomed_meaning="Skin", category=("85756007", "Tissue"),
)  # fmt: skip

EXTRAS: dict[str, Structures] = {
    name: dict(sorted((structure.value, structure) for structure in structures))
    for name, structures in dict(teeth=_single_teeth(), canals=_canals(), air=_air(), skin=[_SKIN]).items()
}
"""The further label maps that can be asked for. They overlap the jaws, so each has values of its own."""
JAWS_MAP = "jaws"
LABEL_MAPS = {JAWS_MAP: STRUCTURES, **EXTRAS}
"""What the values of each label map mean: that of the jaws, and the further ones."""
ALL_EXTRAS = ("teeth", "canals", "air")
"""The maps that "all" stands for. The skin shows the patient's face, so it must be asked for by name."""
WITH_VOLUMES = tuple(name for name in EXTRAS if name not in ("teeth", "skin"))
"""The further maps whose structures' volumes are shown."""
BY_KEY = {s.key: s for structures in (STRUCTURES, *EXTRAS.values()) for s in structures.values()}

TOOTH_STROKE = 3
NOT_BONE_STROKE = 5
STROKES = {MAXILLA: "maxilla", MANDIBLE: "mandible", TOOTH_STROKE: "tooth", NOT_BONE_STROKE: "not bone"}
"""The meaning of each value in a strokes image.

These are not label values. Users' files depend on them, so they must stay the same when a structure is added.
"""
if any(NOT_BONE_STROKE in structures for structures in LABEL_MAPS.values()):
    raise ValueError(f"No structure can have the value {NOT_BONE_STROKE}: in stored edits, it means erased.")
STROKE_NAMES = " or ".join(f'"{name.capitalize()}"' for name in STROKES.values())

_FILLER = {"left", "right", "l", "r", "and", "of", "the", "bone", "bones", "stroke", "strokes"}
_FILLER |= {"segment", "segmentation", "seg", "label", "mask"}
_RESTORATION = re.compile(r"((upper|lower|dental) )*(bridge|crown|implant)s?|ignore")


def words(name: str) -> list[str]:
    """Splits a name into its words and numbers, in lower case. "UpperTeeth_2" gives three."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def value_named(name: str, *, for_atlas: bool = False) -> int | None:
    """Returns our label value for a name as any tool spells it, or None unless the whole name is understood.

    With ``for_atlas``, a label that covers only part of a structure gives None. A restoration gives NO_DATA,
    because its name does not say which jaw it is in. Otherwise a library would learn to leave out the rest of
    the structure, or the restoration.
    """
    text = _significant_words(name)
    for structure in STRUCTURES.values():
        ours = _significant_words(structure.key), _significant_words(structure.name)
        patterns = *ours, structure.other_names, "" if for_atlas else structure.partial_names
        if text and any(re.fullmatch(pattern, text) for pattern in patterns):
            return structure.value
    return NO_DATA if for_atlas and _RESTORATION.fullmatch(text) else None


def stroke_named(name: str) -> int | None:
    """Returns the value in ``STROKES`` that a segment's name stands for, or None."""
    if re.fullmatch(r"(not|non|no) ?bone( \d+)?|background", " ".join(words(name))):
        return NOT_BONE_STROKE
    if _significant_words(name) in ("tooth", "teeth"):
        return TOOTH_STROKE
    value = value_named(name)
    return JAW_OF[value] if value and JAW_OF[value] in TEETH_OF else None


def _significant_words(name: str) -> str:
    """Returns the name in lower case, without sides, filler words and numbers other than FDI's."""
    return re.sub(r"(?<!fdi) \d+|^\d+ ", "", " ".join(word for word in words(name) if word not in _FILLER))
