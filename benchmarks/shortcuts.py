"""What the fusion's shortcuts cost: the defaults against Eq. 1 at every 0.4 mm voxel, on sample blocks.

The exact solve is only affordable inside the blocks. Around them, both sides have the default fusion.
"""

from functools import partial

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib import Parameters, classify_tissues, draw_labels, fuse_atlases
from CBCTJawSegLib.core.filters import downsample
from CBCTJawSegLib.core.numerics.labels import dice
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import JAW_OF, MANDIBLE, MAXILLA
from CBCTJawSegLib.core.system.threads import using_threads
from CBCTJawSegLib.fusion.fuse import fuse
from CBCTJawSegLib.fusion.patient_atlas import PatientAtlas
from CBCTJawSegLib.fusion.prior import make_prior
from CBCTJawSegLib.fusion.probabilities import carry_all, fused_probabilities, generated
from CBCTJawSegLib.geometry import Volume
from CBCTJawSegLib.model.atlas import Placement
from CBCTJawSegLib.model.distances import model_distances_mm
from CBCTJawSegLib.registration.alignment import align_head

from .bench import Bench, Figures, means
from .simulated import SEEDS

BLOCKS = 120
SIDE = 10
"""Half the blocks are on each jaw's surface."""


def run(bench: Bench) -> Figures:
    with using_threads(None):
        return means([bench.kept(f"shortcuts-{seed}", partial(_measure, bench, seed)) for seed in SEEDS])


def _blocks(truth: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    inside = np.zeros(truth.shape, bool)
    for jaw in (MAXILLA, MANDIBLE):
        surface = np.argwhere((truth == jaw) & (np.roll(truth, 1, axis=2) != jaw))
        surface = surface[((surface > 20) & (surface < np.array(truth.shape) - 20)).all(axis=1)]
        for corner in rng.choice(surface, BLOCKS // 2) - SIDE // 2:
            inside[tuple(slice(c, c + SIDE) for c in corner)] = True
    return inside


def _measure(bench: Bench, seed: int) -> Figures:
    case = bench.simulated(seed)
    parameters = Parameters()
    ready = align_head(sitk.ReadImage(case / "scan.nii.gz"), parameters)
    grey = ready.scan.grey.whole()
    onto = Resampler(ready.scan.grey.grid)
    truth = np.array(JAW_OF, np.uint8)[onto.labels(Volume.of(sitk.ReadImage(case / "truth.nii.gz"))).array]
    blocks = _blocks(truth)

    def jaws_in_blocks(atlas: PatientAtlas, method: str) -> np.ndarray:
        tissues = classify_tissues(ready.whole_scan, atlas.region_mm, known=ready.tissues)
        labels = draw_labels(ready, atlas, tissues, Parameters(method=method)).labels
        return np.array(JAW_OF, np.uint8)[labels.array[blocks]]

    coarse = downsample(grey, parameters.fusion_voxel_mm)
    probabilities, _ = fused_probabilities(
        coarse, Placement(coarse.grid, ready.alignment.head, model_distances_mm()), parameters
    )
    probabilities = np.stack([onto.values(coarse.with_array(share)).array for share in probabilities])
    found = {
        f"{name}_shortcuts": jaws_in_blocks(fuse_atlases(ready, Parameters(method=method)), method)
        for name, method in (("step_1", "sparse"), ("result", "full"))
    }

    fine = Placement(grey.grid, ready.alignment.head, model_distances_mm())
    aligned, _ = carry_all(fine, generated(parameters))
    probabilities[:, blocks] = fuse(grey, aligned, parameters, where=blocks, exact=True)[:, blocks]
    prior = make_prior(probabilities, grey.grid, fine, ready.whole_scan.location, np.zeros_like(blocks))
    found["step_1_exact"] = jaws_in_blocks(PatientAtlas(prior, {}), "sparse")
    found["result_exact"] = jaws_in_blocks(PatientAtlas(prior, {}), "full")
    return {
        f"{name}_{how}": dice(labels == jaw, truth[blocks] == jaw)
        for name, jaw in (("mandible", MANDIBLE), ("maxilla", MAXILLA))
        for how, labels in sorted(found.items())
    }
