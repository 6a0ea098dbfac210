"""The only place that imports onnxruntime, so that its telemetry never starts.

Importing it stores a device ID and tries to upload that, unless ORT_DISABLE_TELEMETRY is set first.
"""

import os
from pathlib import Path
from typing import TypeAlias

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

# On Windows there is a second kind of telemetry, which only this call turns off.
onnxruntime.disable_telemetry_events()

Session: TypeAlias = onnxruntime.InferenceSession


def load_network(weights: Path) -> Session:
    """Loads a network that runs on one thread, so that its results never depend on the number of cores.

    The session keeps its buffers from one call to the next, which halves the time. They are freed with the
    session.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False
    return Session(weights.read_bytes(), options, providers=["CPUExecutionProvider"])
