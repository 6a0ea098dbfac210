"""A result's probability maps as volume nodes."""

import zlib

import numpy as np

from ..core.result import Result
from . import references
from .volumes import (
    Node,
    add_volume,
    voxels_of,
)

_PROBABILITY = "Probability"


def add_probabilities(volume: Node, result: Result, to_lps: np.ndarray) -> None:
    """Replace the scan's earlier probability maps, except for any that were renamed or changed."""
    for earlier in references.nodes_of(volume, _PROBABILITY):
        if references.record(earlier).get("fingerprint") == _map_fingerprint(earlier):
            references.remove(earlier)
    for key, image in result.probabilities.items():
        node = add_volume(volume.GetScene(), image, f"{volume.GetName()} {key} probability", to_lps)
        references.attach(node, volume, _PROBABILITY)
        references.update_record(node, fingerprint=_map_fingerprint(node))


def _map_fingerprint(node: Node) -> list[str | int]:
    """Identify a map by its name and values, but not their order, which Slicer may reverse on loading."""
    return [node.GetName(), zlib.crc32(np.sort(voxels_of(node), axis=None).data)]
