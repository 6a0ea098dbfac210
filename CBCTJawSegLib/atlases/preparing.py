"""Turns a user's labelled scan into an atlas. It is registered once, and that serves every later scan."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from ..anatomy.outlines import outline_teeth
from ..anatomy.quality.places import pieces
from ..anatomy.quality.regions import region_at
from ..convex.labelling import draw_labels
from ..core.errors import InputError
from ..core.filters import dilate, downsample
from ..core.intensity import to_bytes
from ..core.landmark_types import Landmarks, LandmarksLike
from ..core.numerics.labels import mask_of
from ..core.parameters import Parameters
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.sampling import Resampler, sample
from ..core.structures import NO_DATA, STRUCTURES, TEETH_OF
from ..core.system.code import imported_code_digest
from ..core.system.threads import thread_map, using_threads
from ..fusion.patient_atlas import fuse_atlases
from ..geometry import Volume, apply
from ..model.atlas import REACH_MM, Atlas, Layer
from ..model.distances import model_distances_mm
from ..networks.tissues import classify_tissues
from ..reading.scan import as_image
from ..registration.alignment import align_head
from ..registration.head import AlignedHead
from ..registration.prepare import upright_view
from ..registration.templates import templates
from .training_data import FoundStructure, training_arrays

VOXEL_MM = 0.7
DOUBT_VOXEL_MM = 1.2
DOUBT_MM3 = 400.0
"""A region is doubted if its labels lack or add this much. It may be in pieces, as missing crowns are."""
LEAST_PIECE_MM3 = 200.0
IGNORED_MARGIN_MM = 1.5
"""Ignored regions are dilated by the patch search's reach, so that nearby background cannot vote there."""


def preparation_id() -> str:
    """Identifies the code and weights that prepare an atlas. When it changes, atlases are prepared again."""
    return imported_code_digest("atlases/preparing.py")[:16]


def prepare_atlas(
    scan: sitk.Image,
    labels: sitk.Image,
    *,
    structures: frozenset[int],
    landmarks: LandmarksLike | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> tuple[dict[str, np.ndarray], Landmarks, tuple[str, ...]]:
    """Returns an atlas's arrays, the scan's landmarks, and any doubts about the labels.

    The arrays are those of an :class:`Atlas`, and the training data for the learned correction. ``labels``
    are in our values.

    The registration sees only the scan, as it does when a scan is segmented. So the conventions of the
    labels, such as leaving out the crowns, are preserved and not warped away.
    """
    with using_threads(threads):
        image = as_image(scan)
        marks = upright_view(labels)
        steps = Progress(progress, cancel)
        parameters = Parameters(teeth=True)
        ready = align_head(image, parameters, landmarks=landmarks, progress=steps.part(0, 0.6))
        grey = ready.scan.grey.downsampled(VOXEL_MM)
        layers = {}
        for value in sorted(structures):
            _check_on_bone(marks, value, ready)
        for jaw in sorted({STRUCTURES[value].jaw for value in structures}):
            warp = ready.alignment.head[jaw]
            part = grey.crop(
                grey.grid.box_around(warp.to_scan(templates()[jaw].samples[4.0].points_mm), REACH_MM)
            )
            onto = Resampler(part.grid)
            carried = onto.labels(marks)
            margin = np.ceil(IGNORED_MARGIN_MM / part.grid.spacing_mm)
            carried.array[dilate(carried.array == NO_DATA, margin)] = NO_DATA
            carried.array[~ready.scan.field.contains_voxels(onto)] = NO_DATA
            layers[jaw] = Layer(part.with_array(to_bytes(part.array)), carried, warp)
        fused = fuse_atlases(ready, parameters, progress=steps.part(0.6, 0.83, "Fusing the atlases"))
        tissues = classify_tissues(ready.whole_scan, fused.region_mm, known=ready.tissues)
        refining = steps.part(0.83, 0.95, "Refining the surfaces")
        builtin = outline_teeth(
            ready, draw_labels(ready, fused, tissues, parameters, progress=refining), parameters
        )
        theirs = Resampler(builtin.labels.grid).labels(marks)
        arrays = Atlas(layers, structures).to_arrays()
        found_structures = [FoundStructure(ready, builtin, value) for value in sorted(structures)]
        for training in thread_map(lambda structure: training_arrays(structure, theirs), found_structures):
            arrays |= training
        doubts = [
            doubt for one in found_structures if one.value in TEETH_OF for doubt in _doubts(one, theirs)
        ]
    return arrays, ready.landmarks, tuple(doubts)


def _doubts(structure: FoundStructure, labels: Volume) -> Iterator[str]:
    """Describes each region where a jaw's label lacks or adds a whole piece, against the built-in result."""
    theirs = labels.array[structure.box]
    jaw = STRUCTURES[structure.value].jaw
    labelled, found, known = (
        downsample(structure.found.with_array(mask), DOUBT_VOXEL_MM)
        for mask in (mask_of(theirs, structure.value), structure.found.array, theirs != NO_DATA)
    )
    for has, lacks, words in ((found, labelled, "leave out"), (labelled, found, "add")):
        volumes = defaultdict[str, float](float)
        differing = (has.array > 0.5) & ~dilate(lacks.array > 0.3, 1) & (known.array > 0.9)
        for piece in pieces(has.with_array(differing), LEAST_PIECE_MM3):
            volumes[region_at(piece.position_mm, {jaw: structure.ready.alignment.head[jaw]})] += (
                piece.volume_mm3
            )
        for region, mm3 in volumes.items():
            if mm3 >= DOUBT_MM3:
                amount = f"{mm3 / 1000:.1f} ml"
                yield f"{region}: the labels {words} {amount}, against what the scan seems to show."


def _check_on_bone(labels: Volume, value: int, ready: AlignedHead) -> None:
    """Raises InputError unless the label lies on bone, and where the model expects that structure."""
    flat = np.flatnonzero(labels.array == value)
    voxels = np.unravel_index(flat[:: len(flat) // 20000 + 1], labels.grid.shape)
    points = apply(labels.grid.index_to_mm, np.transpose(voxels))
    jaw = STRUCTURES[value].jaw
    name = STRUCTURES[value].key.replace("_", " ")
    away_mm = sample(model_distances_mm()[jaw], ready.alignment.head[jaw].to_model(points), outside=50)
    if np.mean((ready.scan.grey.at(points) > 0.1) & ready.scan.grey.grid.contains(points)) < 0.6:
        raise InputError(
            f"The {name} label does not lie on bone in this scan. "
            "Is it this scan's, and not shifted or flipped?"
        )
    if np.mean(away_mm < 4) < 0.7:
        raise InputError(
            f"The {name} label does not lie where the {name} is found in this scan. "
            "Check the label map, or give landmarks."
        )
