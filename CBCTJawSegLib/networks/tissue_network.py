"""The trained tissue network, run on one block of voxels. No other module knows its weights or its scores."""

from collections.abc import Mapping
from pathlib import Path
from threading import Semaphore

import numpy as np

from ..core.system.onnx_runtime import Session, load_network
from ..core.system.threads import inlined, kernel
from .odds import STEP, STRONGEST
from .tissue_input import AIR, BONE, CANAL, FOREIGN, IMPLANT, OUTPUTS, SOFT, TOOTH, tissue_input

WEIGHTS_FILE = Path(__file__).with_name("tissues.onnx")
OF_DENSE, OF_TOOTH, OF_AIR, OF_CANAL = ODDS = range(4)
"""The log-odds of a voxel: of bone or tooth, of tooth against bone, of air, and of the mandibular canal."""
_FIRST_CLASS = OUTPUTS[0]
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
        The ODDS (4, z, y, x) in int8 steps. Then the probabilities (z / 2, y / 2, x / 2, 3) of the jaw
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
            for x in range(scores.shape[2]):
                cell = scores[z, y, x]
                for n in range(8):
                    soft = cell[8 * SOFT + n]
                    air = cell[8 * AIR + n]
                    foreign = max(cell[8 * FOREIGN + n], cell[8 * IMPLANT + n])
                    bone = cell[8 * BONE + n]
                    canal = cell[8 * CANAL + n]
                    tooth = cell[8 * TOOTH + n]
                    high = max(bone, tooth, canal)
                    low = max(soft, air, foreign)
                    dense = high - low
                    if abs(dense) < STRONGEST + 1:
                        inside = np.exp(bone - high) + np.exp(tooth - high) + np.exp(canal - high)
                        outside = np.exp(soft - low) + np.exp(air - low) + np.exp(foreign - low)
                        dense += np.log(inside / outside)
                    k = 2 * z + (n >> 2)
                    j = 2 * y + (n >> 1 & 1)
                    i = 2 * x + (n & 1)
                    odds[OF_DENSE, k, j, i] = _in_steps(dense)
                    odds[OF_TOOTH, k, j, i] = _in_steps(tooth - max(bone, canal))
                    odds[OF_AIR, k, j, i] = _in_steps(air - max(high, soft, foreign))
                    odds[OF_CANAL, k, j, i] = _in_steps(canal - max(low, bone, tooth))
                _softmax_of_three(cell, _FIRST_CLASS, jaw_classes[z, y, x])
                _softmax_of_three(cell, _FIRST_CLASS + 3, air_spaces[z, y, x])


@inlined
def _in_steps(log_odds: float) -> float:
    return np.rint(min(max(log_odds, -STRONGEST), STRONGEST) / STEP)


@inlined
def _softmax_of_three(cell: np.ndarray, first: int, out: np.ndarray) -> None:
    top = max(cell[first], cell[first + 1], cell[first + 2])
    shares = np.exp(cell[first] - top), np.exp(cell[first + 1] - top), np.exp(cell[first + 2] - top)
    for n in range(3):
        out[n] = 255 * shares[n] / (shares[0] + shares[1] + shares[2]) + 0.5
