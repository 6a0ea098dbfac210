"""Smooths values over a closed mesh by fast explicit diffusion, whose varying steps need few passes."""

import numpy as np

from ..system.threads import in_chunks, kernel

LONGEST_STABLE_STEP = 1.4
CHUNK = 150_000


class Diffusion:
    """Smooths float32 values of shape (vertices,) or (vertices, 3) over one mesh."""

    def __init__(self, triangles: np.ndarray, count: int) -> None:
        self._starts, self._neighbours = _neighbours(triangles, count)

    def near(self, values: np.ndarray) -> np.ndarray:
        """Smooths over about one and a half voxels."""
        return self.stepped(values, 2 * _cycle(2))

    def far(self, values: np.ndarray) -> np.ndarray:
        """Smooths over about four voxels."""
        return self.stepped(values, _cycle(6) + _cycle(5))

    def stepped(self, values: np.ndarray, lengths: list[float]) -> np.ndarray:
        """Takes one step for each length.

        A step of 1 gives each vertex the mean of itself and its neighbours.
        """

        def step(source: np.ndarray, length: float, out: np.ndarray) -> None:
            mesh = self._starts, self._neighbours
            in_chunks(lambda a, b: _step(source, *mesh, np.float32(length), out, a, b), len(out), CHUNK)

        now = np.array(values, np.float32, order="C").reshape(len(values), -1)
        spare = np.empty_like(now)
        for length in lengths:
            step(now, length, spare)
            now, spare = spare, now
        return now.reshape(values.shape)


def _cycle(steps: int) -> list[float]:
    """Returns the step lengths of one cycle of fast explicit diffusion."""
    angles = np.pi * (2 * np.arange(steps) + 1) / (4 * steps + 2)
    return list(LONGEST_STABLE_STEP / (2 * np.cos(angles) ** 2))


@kernel
def _neighbours(triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each vertex's neighbours start in a list of all neighbours, and that list.

    In a closed mesh, each neighbour comes after the vertex in exactly one triangle.
    """
    starts = np.zeros(count + 2, np.uint32)
    neighbours = np.empty(3 * len(triangles), np.uint32)
    for number in range(len(triangles)):
        for corner in range(3):
            starts[triangles[number, corner] + 2] += 1
    for vertex in range(count):
        starts[vertex + 2] += starts[vertex + 1]
    for number in range(len(triangles)):
        for corner in range(3):
            slot = triangles[number, corner] + 1
            neighbours[starts[slot]] = triangles[number, (corner + 1) % 3]
            starts[slot] += 1
    return starts, neighbours


@kernel
def _step(
    values: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, length: np.float32, out: np.ndarray,
    first: int, stop: int,
) -> None:  # fmt: skip
    vectors = values.shape[1] == 3
    for vertex in range(np.uint32(first), np.uint32(stop)):
        x = y = z = np.float32(0)
        for slot in range(starts[vertex], starts[vertex + 1]):
            other = neighbours[slot]
            x += values[other, 0]
            if vectors:
                y = y + values[other, 1]
                z = z + values[other, 2]
        count = np.float32(starts[vertex + 1] - starts[vertex])
        share = length / (count + np.float32(1))
        out[vertex, 0] = values[vertex, 0] + share * (x - count * values[vertex, 0])
        if vectors:
            out[vertex, 1] = values[vertex, 1] + share * (y - count * values[vertex, 1])
            out[vertex, 2] = values[vertex, 2] + share * (z - count * values[vertex, 2])
