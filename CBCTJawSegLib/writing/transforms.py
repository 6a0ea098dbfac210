"""Linear transforms as files."""

from os import PathLike

import numpy as np

from ..core.system.atomic import atomic_file


def write_transform(matrix: np.ndarray, path: str | PathLike[str]) -> None:
    """Writes a 4 x 4 matrix on LPS points as an ITK .tfm file. ITK's own writer fails on some paths."""
    values = " ".join(f"{value:.17g}" for value in (*matrix[:3, :3].ravel(), *matrix[:3, 3]))
    lines = "#Insight Transform File V1.0", "#Transform 0", "Transform: AffineTransform_double_3_3"
    with atomic_file(path) as partial:
        partial.write_text(
            "\n".join([*lines, f"Parameters: {values}", "FixedParameters: 0 0 0", ""]), "ascii"
        )
