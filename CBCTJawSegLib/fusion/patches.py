"""Weights the atlases' patches by how well they explain the scan's patch, and lets them vote."""

import numpy as np

from ..core.intensity import STEPS
from ..core.structures import NO_DATA
from ..core.system.threads import kernel, subroutine
from .elastic_net import solve, workspace

BRIGHTNESS = 0.35
"""Each patch gets one more, constant coordinate of this grey value.

Otherwise, scaling a patch to unit norm would lose its brightness.
"""


@subroutine
def _cut(volume: np.ndarray, centre: np.ndarray, reach: np.ndarray, out: np.ndarray) -> None:
    """Copy the block around a centre. Beyond the volume, its edge repeats."""
    nz, ny, nx = volume.shape
    left = centre[2] - reach[2]
    for k in range(out.shape[0]):
        z = min(max(centre[0] - reach[0] + k, 0), nz - 1)
        for j in range(out.shape[1]):
            y = min(max(centre[1] - reach[1] + j, 0), ny - 1)
            for i in range(out.shape[2]):
                out[k, j, i] = volume[z, y, min(max(left + i, 0), nx - 1)]


@subroutine
def _flatten(block: np.ndarray, corner: np.ndarray, offsets: np.ndarray, unit: bool, out: np.ndarray) -> None:
    """Write one patch of a flattened block of stored grey values to ``out``, with soft tissue at zero."""
    size = len(offsets)
    for n in range(size):
        out[n] = block[corner + offsets[n]]
    square = np.float32(0)
    for n in range(size):
        out[n] = out[n] * np.float32(1 / STEPS) - np.float32(1)
        square += out[n] * out[n]
    out[size] = BRIGHTNESS * np.sqrt(size)
    if unit:
        scale = np.float32(1) / np.sqrt(square + out[size] * out[size])
        for n in range(size + 1):
            out[n] *= scale


def _offsets(shape: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Return the flat positions of a box of ``shape`` that lies in the first corner of a block."""
    positions = np.arange(block.prod(), dtype=np.uint32).reshape(block)
    return positions[: shape[0], : shape[1], : shape[2]].flatten()


@subroutine
def _similarity_weights(atoms: np.ndarray, patch: np.ndarray, code: np.ndarray) -> None:
    """Conventional patch fusion: exp(-SSD / h), with h the smallest SSD."""
    smallest = np.float32(1e30)
    for n in range(len(atoms)):
        square = np.float32(0)
        for i in range(len(patch)):
            square += (atoms[n, i] - patch[i]) * (atoms[n, i] - patch[i])
        code[n] = square
        smallest = min(smallest, square)
    for n in range(len(atoms)):
        code[n] = np.exp(-code[n] / (smallest + 1e-4))


def vote_with_patches(
    scan: np.ndarray, greys: np.ndarray, labels: np.ndarray, centres: np.ndarray, patch: np.ndarray,
    search: np.ndarray, taper: np.ndarray, keep: int, sparse: bool, lambda1: float, lambda2: float,
    first_plane: int, tally: np.ndarray,
) -> None:  # fmt: skip
    """Code the scan's patch at each centre and add the labels of its atoms to ``tally`` (label, z, y, x).

    ``patch`` and ``search`` are radii in voxels. Each code votes on its whole patch, weighted by the flat
    ``taper``. Only the ``keep`` atlases that look most like the scan around a centre enter its dictionary.
    """
    side = 2 * (patch + search) + 1
    inside = _offsets(2 * patch + 1, side)
    corners = _offsets(2 * search + 1, side)
    blocks = np.empty((1 + len(greys) + keep, *side), np.uint8)
    atoms = np.zeros((keep * len(corners) + 1, (len(inside) + 16) // 16 * 16), np.float32)
    _vote(
        scan, greys, labels, centres, patch, patch + search, taper, sparse, lambda1, lambda2, first_plane,
        tally, inside, corners, blocks, blocks.reshape(len(blocks), -1), atoms[1:], atoms[0],
        *workspace(len(atoms) - 1),
    )  # fmt: skip


@kernel
def _vote(
    scan: np.ndarray, greys: np.ndarray, labels: np.ndarray, centres: np.ndarray, patch: np.ndarray,
    reach: np.ndarray, taper: np.ndarray, sparse: bool, lambda1: float, lambda2: float, first_plane: int,
    tally: np.ndarray, inside: np.ndarray, corners: np.ndarray, cubes: np.ndarray, rows: np.ndarray,
    atoms: np.ndarray, wanted: np.ndarray, gram: np.ndarray, factor: np.ndarray,
) -> None:  # fmt: skip
    """The loop of :func:`vote_with_patches`. The caller makes the working arrays, so that less is compiled.

    ``inside`` and ``corners`` are the flat positions, in the block around a centre, of a patch's voxels and
    of each patch's first voxel. ``cubes`` holds that block of the scan, of each atlas, and of the kept
    atlases' labels; ``rows`` is its flat view. ``atoms`` is the dictionary, and ``wanted`` the scan's patch.
    """
    keep = len(atoms) // len(corners)
    middle = corners[len(corners) // 2]
    size = rows.shape[1]
    width = 2 * patch[0] + 1, 2 * patch[1] + 1, 2 * patch[2] + 1
    own, blocks, marks = cubes[0], cubes[1:], cubes[1 + len(greys) :]
    flat_own, flat_blocks, flat_marks = rows[0], rows[1:], rows[1 + len(greys) :]
    code = np.empty(len(atoms), np.float32)
    unlike = np.empty(len(greys), np.int64)
    votes = np.empty((len(inside), len(tally)), np.float32)
    for centre in centres:
        _cut(scan, centre, reach, own)
        usable = 0
        for a in range(len(greys)):
            unlike[a] = 2**60
            if labels[a, centre[0], centre[1], centre[2]] != NO_DATA:
                _cut(greys[a], centre, reach, blocks[a])
                square = np.int64(0)
                for n in range(size):
                    difference = np.int32(flat_blocks[a, n]) - np.int32(flat_own[n])
                    square += difference * difference
                unlike[a] = square
                usable += 1
        count = min(keep, usable) * len(corners)
        if count == 0:
            continue
        for slot in range(min(keep, usable)):
            a = int(np.argmin(unlike))
            unlike[a] = 2**60
            _cut(labels[a], centre, reach, marks[slot])
            for n in range(len(corners)):
                _flatten(flat_blocks[a], corners[n], inside, sparse, atoms[slot * len(corners) + n])
        _flatten(flat_own, middle, inside, sparse, wanted)
        if sparse:
            solve(atoms[:count], wanted, lambda1, lambda2, gram[:count], factor, code[:count])
        else:
            _similarity_weights(atoms[:count], wanted, code[:count])
        total = code[:count].sum()
        votes[:] = 0
        for atom in range(count):
            if code[atom] > 1e-4 * total:
                slot, n = divmod(atom, len(corners))
                for m in range(len(inside)):
                    label = flat_marks[slot, corners[n] + inside[m]]
                    if label != NO_DATA:
                        votes[m, label] += code[atom] / total
        for m in range(len(inside)):
            k, rest = divmod(m, width[1] * width[2])
            z = centre[0] - patch[0] + k - first_plane
            y = centre[1] - patch[1] + rest // width[2]
            x = centre[2] - patch[2] + rest % width[2]
            if 0 <= z < tally.shape[1] and 0 <= y < tally.shape[2] and 0 <= x < tally.shape[3]:
                for label in range(len(tally)):
                    tally[label, z, y, x] += taper[m] * votes[m, label]
