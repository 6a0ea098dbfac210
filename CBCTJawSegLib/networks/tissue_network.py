"""The trained tissue network, run on one block of voxels. No other module knows its weights or its scores."""

from collections.abc import Mapping
from pathlib import Path
from threading import Semaphore

import numpy as np

from ..core.system.onnx_runtime import Session, load_network
from ..core.system.threads import inlined, kernel
from .odds import MOST_STEPS, STEP, STRONGEST
from .tissue_input import AIR, BONE, CANAL, FOREIGN, IMPLANT, OUTPUTS, SOFT, TOOTH, tissue_input

WEIGHTS_FILE = Path(__file__).with_name("tissues.onnx")
OF_DENSE, OF_TOOTH, OF_AIR = ODDS = range(3)
"""The log-odds of a voxel: of bone or tooth, of tooth against bone, and of air."""
_FIRST_CLASS = OUTPUTS[0]
_FEWEST_STEPS, _MOST_STEPS = np.array([-MOST_STEPS, MOST_STEPS], np.int32)
_EXP_STEPS = np.float32(2048)
_EXPONENTIALS = np.exp(-np.arange(10 * _EXP_STEPS, dtype=np.float32) / _EXP_STEPS)
_LAST_EXPONENTIAL = np.float32(len(_EXPONENTIALS) - 1)
_RUNNING = Semaphore(4)
"""Limits how many blocks run at once, because each takes 0.4 GB."""


def load_tissue_network() -> Session:
    return load_network(WEIGHTS_FILE)


def classify_block(
    network: Session, grey: np.ndarray, in_model_mm: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Classify a block, except for a border that is ``cells.MARGIN`` voxels wide.

    The arguments are those of :func:`.tissue_input.tissue_input`.

    Returns:
        The ODDS (3, z, y, x) in int8 steps. Then the probabilities (z / 2, y / 2, x / 2, 3) of the jaw
        classes, and those of the air spaces, both from 0 to 255.
    """
    with _RUNNING:
        scores = network.run(None, {"cells": tissue_input(grey, in_model_mm)})[0]
    odds = np.empty((len(ODDS), *(2 * n for n in scores.shape[:3])), np.int8)
    jaw_classes, air_spaces = np.empty((2, *scores.shape[:3], 3), np.uint8)
    _unpack(scores, odds, jaw_classes, air_spaces)
    return odds, jaw_classes, air_spaces


@kernel
def _unpack(scores: np.ndarray, odds: np.ndarray, jaw_classes: np.ndarray, air_spaces: np.ndarray) -> None:
    """Convert each cell's scores to the log-odds of its eight voxels, and to its classes' probabilities."""
    for z in range(scores.shape[0]):
        for y in range(scores.shape[1]):
            cells = scores[z, y]
            jaws = jaw_classes[z, y]
            spaces = air_spaces[z, y]
            for x in range(len(cells)):
                for n in range(8):
                    soft = cells[x, 8 * SOFT + n]
                    air = cells[x, 8 * AIR + n]
                    foreign = max(cells[x, 8 * FOREIGN + n], cells[x, 8 * IMPLANT + n])
                    bone = cells[x, 8 * BONE + n]
                    canal = cells[x, 8 * CANAL + n]
                    tooth = cells[x, 8 * TOOTH + n]
                    high = max(bone, tooth, canal)
                    low = max(soft, air, foreign)
                    dense = high - low
                    if abs(dense) < STRONGEST + 1:
                        inside = _exp(bone - high) + _exp(tooth - high) + _exp(canal - high)
                        outside = _exp(soft - low) + _exp(air - low) + _exp(foreign - low)
                        dense += np.log(inside / outside)
                    k = np.uint32(2 * z + (n >> 2))
                    j = np.uint32(2 * y + (n >> 1 & 1))
                    i = np.uint32(2 * x + (n & 1))
                    odds[OF_DENSE, k, j, i] = _in_steps(dense)
                    odds[OF_TOOTH, k, j, i] = _in_steps(tooth - max(bone, canal))
                    odds[OF_AIR, k, j, i] = _in_steps(air - max(high, soft, foreign))
                _softmax_of_three(cells, x, _FIRST_CLASS, jaws)
                _softmax_of_three(cells, x, _FIRST_CLASS + 3, spaces)


@inlined
def _exp(power: float) -> float:
    """Look up the exponential of a power up to 0. The table is far finer than the 8 bits that are stored."""
    return _EXPONENTIALS[np.uint32(min(np.float32(0.5) - power * _EXP_STEPS, _LAST_EXPONENTIAL))]


@inlined
def _in_steps(log_odds: float) -> np.int32:
    steps = np.int32(np.rint(log_odds * np.float32(1 / STEP)))
    return min(max(steps, _FEWEST_STEPS), _MOST_STEPS)


@inlined
def _softmax_of_three(cells: np.ndarray, x: int, first: int, out: np.ndarray) -> None:
    top = max(cells[x, first], cells[x, first + 1], cells[x, first + 2])
    shares = _exp(cells[x, first] - top), _exp(cells[x, first + 1] - top), _exp(cells[x, first + 2] - top)
    scale = np.float32(255) / (shares[0] + shares[1] + shares[2])
    for n in range(3):
        out[x, n] = np.int32(shares[n] * scale + np.float32(0.5))
