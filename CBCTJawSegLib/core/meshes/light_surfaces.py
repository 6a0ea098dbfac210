"""Prepares surfaces for mesh files: they are decimated, and no two of them cross."""

import numpy as np
from scipy.spatial import KDTree

from ..system.threads import thread_map, using_threads
from .crossings import drawn_apart
from .decimation import decimate
from .surfaces import Surface, Surfaces

ERROR_MM = 0.05
"""The largest error that decimation may add. It is the thickness of one layer of a resin printer."""
GAP_SHARE = 0.4
"""Near another structure, the error is at most this share of the gap, so that the two stay apart."""


def lightened(surfaces: Surfaces, *, threads: int | None = None) -> Surfaces:
    """Decimates the surfaces within ``ERROR_MM``, and then moves them apart wherever two of them cross."""

    def tolerance_mm(value: int) -> np.ndarray:
        others = [surface for key, surface in surfaces.items() if key != value]
        return np.minimum(GAP_SHARE * _gaps_mm(surfaces[value], others), ERROR_MM)

    with using_threads(threads):
        tolerances = dict(zip(surfaces, thread_map(tolerance_mm, list(surfaces)), strict=True))
        light = dict(surfaces)
        redo = list(surfaces)
        while True:
            light |= zip(redo, thread_map(lambda v: decimate(surfaces[v], tolerances[v]), redo), strict=True)
            parted, stuck_mm = drawn_apart(list(light.values()))
            redo = [
                value for value in surfaces if forbid_decimating(surfaces[value], tolerances[value], stuck_mm)
            ]
            if not redo:
                return dict(zip(surfaces, parted, strict=True))


def forbid_decimating(surface: Surface, tolerances_mm: np.ndarray, places_mm: np.ndarray) -> bool:
    """Sets the tolerances around the places to 0, in place. Returns whether any of them changed."""
    if not len(places_mm):
        return False
    near = np.isfinite(
        KDTree(places_mm).query(surface.vertices_mm, distance_upper_bound=3 * _mean_edge_mm(surface))[0]
    )
    changes = bool(tolerances_mm[near].any())
    tolerances_mm[near] = 0
    return changes


def _mean_edge_mm(surface: Surface) -> float:
    some = surface.vertices_mm[surface.triangles[:: 1 + len(surface.triangles) // 1000]]
    return float(np.linalg.norm(some[:, 0] - some[:, 1], axis=1).mean())


def _gaps_mm(surface: Surface, others: list[Surface]) -> np.ndarray:
    """Returns each vertex's distance from the other surfaces, or infinity if that is longer than an edge."""
    points = surface.vertices_mm
    gaps = np.full(len(surface.vertices_mm), np.inf)
    reach_mm = _mean_edge_mm(surface)
    for other in others:
        here = in_box_around(points, other.vertices_mm, reach_mm)
        there = in_box_around(other.vertices_mm, points, reach_mm)
        if len(here) and len(there):
            tree = KDTree(other.vertices_mm[there], balanced_tree=False, compact_nodes=False)
            distances, nearest = tree.query(points[here], distance_upper_bound=reach_mm)
            close = np.isfinite(distances)
            here = here[close]
            nearest = there[nearest[close]]
            across = ((points[here] - other.vertices_mm[nearest]) * other.normals[nearest]).sum(axis=1)
            gaps[here] = np.minimum(gaps[here], np.abs(across))
    return gaps


def in_box_around(points: np.ndarray, others: np.ndarray, margin_mm: float) -> np.ndarray:
    """Returns the indices of the points that lie in the bounding box of the others, plus a margin."""
    inside = np.ones(len(points), bool)
    for mine, theirs in zip(points.T, others.T, strict=True):
        inside &= (mine >= theirs.min() - margin_mm) & (mine <= theirs.max() + margin_mm)
    return np.flatnonzero(inside)
