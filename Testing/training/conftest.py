"""Sources for the generator, made from the head model, since the public data is not in the project."""

import numpy as np
import pytest

from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.model.distances import model_distances_mm
from CBCTJawSegLib.model.head_model import DISTANCE_STEP_MM, head_model

pytest.importorskip("skimage", reason="needs the packages for training")

from tools.generator.dentitions import ANGLES, ARCH_CENTRE_MM, arch_source
from tools.generator.heads import SOFT_HU
from tools.generator.source import Source, in_steps, stored_distances
from tools.head_model.subjects import JAW_LABELS, Subject

HEAD = Grid.spanning((-80, -50, -70), (80, 110, 90), 1.2)
MOUTH = Grid.spanning((-45, -32, -45), (45, 45, 35), 0.6)
IN_PLACE = Warp.linear(np.eye(4), HEAD.scaled(20))


def inside(part, name, grid):
    steps = getattr(head_model().parts[part], name)
    return Resampler(grid).values(steps.with_array(steps.array * DISTANCE_STEP_MM), outside=3).array < 0


def head():
    masks = {part: inside(part, "bone", HEAD) for part in ("upper", "lower", "spine")}
    masks["air"] = Resampler(HEAD).values(head_model().air, outside=255).array > 127
    x, y, z = np.moveaxis(HEAD.points_mm(), -1, 0)
    masks["sinus"] = masks["air"] & (np.linalg.norm([np.abs(x) - 26, y - 8, z - 32], axis=0) < 13)
    maps = {name: stored_distances(Volume(mask, HEAD), 0.5) for name, mask in masks.items()}
    labels = np.select([masks[name] for name in ("upper", "lower", "spine", "air")], [1, 2, 5, 6]).astype(
        np.uint8
    )
    maps["labels"] = Volume(labels, HEAD)
    maps["hu"] = Volume(np.int16([40, 1200, 1200, 0, 0, 900, -1000])[labels], HEAD)
    maps["soft"] = Volume(np.full(HEAD.shape, SOFT_HU + 30, np.uint8), HEAD)
    maps["thickness"] = maps["upper"]
    maps["hollows"] = in_steps(model_distances_mm()["hollows"])
    return Source(maps, dict.fromkeys(JAW_LABELS, IN_PLACE))


def arch(jaw):
    """The mean row of teeth, cut into single ones by their angle."""
    # Averaging has shortened the roots, so they are stretched again.
    teeth = inside(jaw, "teeth", Grid(MOUTH.shape, np.diag([1, 1, 0.78, 1]) @ MOUTH.index_to_mm))
    labels = np.select([teeth, inside(jaw, "bone", MOUTH)], JAW_LABELS[jaw][::-1]).astype(np.uint8)
    x, y, _ = np.moveaxis(MOUTH.points_mm(), -1, 0)
    degrees = np.abs(np.degrees(np.arctan2(x, ARCH_CENTRE_MM[1] - y)))
    kinds = np.abs(degrees[..., None] - np.float32(ANGLES[jaw][:7])).argmin(axis=-1)
    instances = (teeth * (1 + kinds + 8 * (x > 0))).astype(np.uint8)
    return arch_source(Subject("mean", "dentition", Volume(labels, MOUTH)), instances, jaw, IN_PLACE)


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """A work folder with sources. Those that are held out are copies of the others."""
    folder = tmp_path_factory.mktemp("work")
    (folder / "sources").mkdir()
    for kind, source in {"head": head(), "upper": arch("upper"), "lower": arch("lower")}.items():
        for name in ("mean", "visible-female" if kind == "head" else "case-06"):
            source.save(folder / "sources" / f"{kind}-{name}.npz")
    return folder
