"""Three ways to show a scan's result: as bone, as see-through bone with teeth and nerve, and as outlines."""

from typing import NamedTuple

import slicer.util

from ..core.errors import InputError
from ..core.structures import JAWS_MAP
from . import distance_maps, extras, mouth, references, results
from .volumes import Node


class _Look(NamedTuple):
    """A label map's opacity in 3D, that of its fill in the slices, and whether it has an outline there."""

    solid: float = 0.0
    fill: float = 0.0
    outline: bool = False


# The single teeth lie on the jaws' own surface, so the two are never both opaque, or they would speckle. A
# canal is never filled, because that would cover its wall.
_PRESETS = {
    "bone": {
        JAWS_MAP: _Look(solid=1.0, fill=0.2, outline=True),
        "canals": _Look(outline=True),
        "skin": _Look(solid=0.3),
    },
    "see-through": {
        JAWS_MAP: _Look(solid=0.3, outline=True),
        "teeth": _Look(solid=1.0, fill=0.25, outline=True),
        "canals": _Look(solid=1.0, outline=True),
    },
    "outlines": {
        JAWS_MAP: _Look(solid=1.0, outline=True),
        "teeth": _Look(outline=True),
        "canals": _Look(outline=True),
        "air": _Look(outline=True),
        "skin": _Look(outline=True),
    },
}
PRESETS = tuple(_PRESETS)


def preset_of(jaws: Node | None) -> str:
    """Return the preset that a result was last shown in."""
    return references.record(jaws).get("preset", PRESETS[0]) if jaws else PRESETS[0]


def show_preset(volume: Node, preset: str) -> None:
    """Show the scan's current result as "bone", "see-through" or "outlines"."""
    if preset not in _PRESETS:
        raise InputError(f"Unknown preset {preset!r}. Known: {', '.join(PRESETS)}.")
    jaws = references.current(volume, results.ROLE)
    if jaws is None:
        raise InputError("The scan has no result. Press Segment first.")
    degrees = mouth.opening_degrees(jaws)
    mouth.close_mouth(jaws)
    distance_maps.hide_maps(volume)
    references.update_record(jaws, preset=preset)
    for name, node in {JAWS_MAP: jaws, **extras.current(volume)}.items():
        look = _PRESETS[preset].get(name, _Look())
        display = node.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetVisibility3D(look.solid > 0)
            display.SetOpacity3D(look.solid or 1.0)
            # Of see-through bone only the far side is drawn, because the near side would speckle the teeth.
            display.SetFrontfaceCulling(name == JAWS_MAP and look.solid < 1)
            display.SetVisibility2D(look.outline)
            display.SetVisibility2DOutline(True)
            display.SetVisibility2DFill(look.fill > 0)
            display.SetOpacity2DFill(look.fill or 0.5)
    mouth.open_mouth(jaws, degrees)
