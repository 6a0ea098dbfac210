"""Solves the non-negative elastic net of Eq. 1 exactly, by an active-set method."""

import numpy as np

from ..core.system.threads import kernel, subroutine

MOST_ATOMS = 512
"""The largest number of atoms in one code. Real codes hold a few dozen."""
TOLERANCE = 2e-5


def sparse_code(atoms: np.ndarray, patch: np.ndarray, *, lambda1: float, lambda2: float) -> np.ndarray:
    """The c >= 0 that minimises 1/2 |q - B c|^2 + lambda1 |c|_1 + lambda2/2 |c|^2.

    Args:
        atoms: The dictionary B, one atom to a row.
        patch: The patch q.
    """
    rows = np.ascontiguousarray(atoms, np.float32)
    code = np.zeros(len(atoms), np.float32)
    gram, factor = workspace(len(rows))
    _solve_alone(rows, np.ascontiguousarray(patch, np.float32), lambda1, lambda2, gram, factor, code)
    return code


def workspace(atoms: int) -> tuple[np.ndarray, np.ndarray]:
    """Allocate the Gram rows and the Cholesky factor that :func:`solve` needs."""
    size = min(atoms, MOST_ATOMS)
    return np.empty((size, atoms), np.float32), np.empty((size, size))


@subroutine
def _dots(atoms: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(atoms)):
        total = np.float32(0)
        for i in range(len(vector)):
            total += atoms[n, i] * vector[i]
        out[n] = total


@subroutine
def _extend(gram: np.ndarray, active: np.ndarray, row: int, lambda2: float, factor: np.ndarray) -> None:
    """Compute one more row of the Cholesky factor of the active atoms' Gram matrix plus lambda2 I."""
    for column in range(row + 1):
        total = float(gram[row, active[column]])
        for m in range(column):
            total -= factor[row, m] * factor[column, m]
        if column < row:
            factor[row, column] = total / factor[column, column]
        else:
            factor[row, row] = np.sqrt(max(total + lambda2, 1e-7))


@subroutine
def _substitute(factor: np.ndarray, count: int, x: np.ndarray) -> None:
    """Solve the factored system for ``x``, in place."""
    for row in range(count):
        total = x[row]
        for m in range(row):
            total -= factor[row, m] * x[m]
        x[row] = total / factor[row, row]
    for row in range(count - 1, -1, -1):
        x[row] /= factor[row, row]
        for m in range(row):
            x[m] -= factor[row, m] * x[row]


@subroutine
def solve(
    atoms: np.ndarray, patch: np.ndarray, lambda1: float, lambda2: float,
    gram: np.ndarray, factor: np.ndarray, code: np.ndarray,
) -> None:  # fmt: skip
    """Lawson and Hanson's scheme: admit the atom that most violates optimality, drop those that reach zero.

    Every atom is tested at every step, so nothing is screened out. Only active atoms get a Gram row.
    """
    total = len(atoms)
    gain = np.empty(total, np.float32)
    slack = np.empty(total, np.float32)
    active = np.empty(len(gram), np.int64)
    goal = np.empty(len(gram), np.float64)
    amounts = np.empty(len(gram), np.float64)
    _dots(atoms, patch, gain)
    for n in range(total):
        gain[n] -= np.float32(lambda1)
    count = 0
    for _ in range(4 * len(gram)):
        for n in range(total):
            slack[n] = gain[n]
        for m in range(count):
            amount = np.float32(amounts[m])
            row = gram[m]
            for n in range(total):
                slack[n] -= amount * row[n]
        for m in range(count):
            slack[active[m]] = 0
        best = np.argmax(slack)
        if slack[best] < TOLERANCE or count == len(gram):
            break
        active[count] = best
        amounts[count] = 0.0
        _dots(atoms, atoms[best], gram[count])
        _extend(gram, active, count, lambda2, factor)
        count += 1
        while count:
            for m in range(count):
                goal[m] = gain[active[m]]
            _substitute(factor, count, goal)
            step = 1.0
            blocking = -1
            for m in range(count):
                if goal[m] < 0 and amounts[m] < step * (amounts[m] - goal[m]):
                    step = amounts[m] / (amounts[m] - goal[m])
                    blocking = m
            for m in range(count):
                amounts[m] = max(amounts[m] + step * (goal[m] - amounts[m]), 0.0)
            if blocking < 0:
                break
            count -= 1
            for m in range(blocking, count):
                active[m] = active[m + 1]
                amounts[m] = amounts[m + 1]
                for n in range(total):
                    gram[m, n] = gram[m + 1, n]
                _extend(gram, active, m, lambda2, factor)
    code[:] = 0
    for m in range(count):
        code[active[m]] = amounts[m]


_solve_alone = kernel(solve)
"""The fusion compiles :func:`solve` as part of its own loop. This is compiled only if it is called."""
