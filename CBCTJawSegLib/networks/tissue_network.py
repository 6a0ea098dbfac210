"""The trained tissue network, run on one block of voxels. No other module knows its weights or its output."""

from pathlib import Path
from threading import Semaphore

import numpy as np

from ..core.system.onnx_runtime import Session, load_network
from ..core.system.threads import kernel
from .cells import AIR, BONE, FOREIGN, JAW_CLASSES, SOFT, TOOTH, network_input
from .odds import STEP, STRONGEST

WEIGHTS_FILE = Path(__file__).with_name("tissues.onnx")
_RUNNING = Semaphore(4)
"""Limits how many blocks run at once, because each takes 0.4 GB."""


def load_tissue_network() -> Session:
    return load_network(WEIGHTS_FILE)


def classify_block(network: Session, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Classify a block of normalised grey values, except for a border that is ``cells.MARGIN`` voxels wide.

    Returns:
        The log-odds (3, z, y, x) of dense tissue, of tooth against bone, and of air, in int8 steps; and the
        jaw class probabilities (z / 2, y / 2, x / 2, 3), from 0 to 255.
    """
    with _RUNNING:
        scores = network.run(None, {"cells": network_input(grey)})[0]
    odds = np.empty((3, *(2 * n for n in scores.shape[:3])), np.int8)
    jaw_classes = np.empty((*scores.shape[:3], JAW_CLASSES), np.uint8)
    _unpack(scores, odds, jaw_classes)
    return odds, jaw_classes


@kernel
def _unpack(scores: np.ndarray, odds: np.ndarray, jaw_classes: np.ndarray) -> None:
    """Convert each cell's scores to the log-odds of its eight voxels and its jaw class probabilities."""
    first_jaw_class = scores.shape[3] - JAW_CLASSES
    most = np.float32(STRONGEST)
    for z in range(scores.shape[0]):
        for y in range(scores.shape[1]):
            for x in range(scores.shape[2]):
                cell = scores[z, y, x]
                for n in range(8):
                    soft = cell[8 * SOFT + n]
                    air = cell[8 * AIR + n]
                    foreign = cell[8 * FOREIGN + n]
                    bone = cell[8 * BONE + n]
                    tooth = cell[8 * TOOTH + n]
                    high = max(bone, tooth)
                    low = max(soft, air, foreign)
                    dense = high - low
                    if abs(dense) < most + 1:
                        others = np.exp(soft - low) + np.exp(air - low) + np.exp(foreign - low)
                        dense += np.log((np.exp(bone - high) + np.exp(tooth - high)) / others)
                    k = 2 * z + (n >> 2)
                    j = 2 * y + (n >> 1 & 1)
                    i = 2 * x + (n & 1)
                    odds[0, k, j, i] = np.rint(min(max(dense, -most), most) / STEP)
                    odds[1, k, j, i] = np.rint(min(max(tooth - bone, -most), most) / STEP)
                    odds[2, k, j, i] = np.rint(min(max(air - max(high, soft, foreign), -most), most) / STEP)
                skull = cell[first_jaw_class]
                mandible = cell[first_jaw_class + 1]
                neither = cell[first_jaw_class + 2]
                top = max(skull, mandible, neither)
                shares = np.exp(skull - top), np.exp(mandible - top), np.exp(neither - top)
                for n in range(JAW_CLASSES):
                    jaw_classes[z, y, x, n] = 255 * shares[n] / (shares[0] + shares[1] + shares[2]) + 0.5
