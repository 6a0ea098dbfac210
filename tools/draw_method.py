"""Draws the picture of the method's steps in docs/method.md: python -m tools.draw_method"""

from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

import CBCTJawSegLib as jawseg
from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.core.structures import STRUCTURES, TEETH_OF
from CBCTJawSegLib.geometry import apply
from CBCTJawSegLib.model.demo import demo_scan
from CBCTJawSegLib.model.distances import model_distances_mm
from CBCTJawSegLib.networks.odds import to_probability

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "method-steps.jpg"
JAW_COLOURS = {STRUCTURES[bone].jaw: STRUCTURES[bone].colour for bone in TEETH_OF}


def main() -> None:
    demo = demo_scan(voxel_mm=0.5)
    parameters = jawseg.Parameters()
    scan = jawseg.locate_head(jawseg.normalise_scan(demo.image, parameters))
    pose = jawseg.find_pose(scan, parameters)
    tissues = jawseg.classify_tissues(scan, pose.region_mm)
    head = jawseg.follow_landmarks(scan, jawseg.register_jaws(scan, pose, tissues), tissues, parameters)
    atlas = jawseg.fuse_atlases(head, parameters)
    tissues = jawseg.classify_tissues(scan, atlas.region_mm, known=head.tissues)
    labels = jawseg.draw_labels(head, atlas, tissues, parameters).labels
    odds = tissues.odds(labels.grid, atlas.region_mm)

    # The coronal slice through the first molars.
    row = round(apply(labels.grid.mm_to_index, head.landmarks["LL6MB"].position_mm)[1])
    points_mm = labels.grid.points_mm()[:, row]
    figure = Figure(figsize=(10, 6.3), layout="constrained")
    titles = ("1. Grey values", "2. Pose", "3. Tissues", "4. Registration", "5. Fused atlases", "6. Labels")
    panels = figure.subplots(2, 3).ravel()
    for panel, title in zip(panels, titles, strict=True):
        panel.imshow(head.scan.grey.whole().array[:, row], cmap="gray", vmin=-1, vmax=2, origin="lower")
        panel.set_title(title)
        panel.set_axis_off()

    def outline(panel: int, jaw: str, model_mm: np.ndarray) -> None:
        away_mm = sample(model_distances_mm()[jaw], model_mm, outside=50)
        panels[panel].contour(away_mm, [0.4], colors=[JAW_COLOURS[jaw]], linewidths=1)

    def tint(panel: int, colour: tuple[float, ...], share: np.ndarray) -> None:
        panels[panel].imshow(share, cmap=ListedColormap([colour]), alpha=share.clip(0, 1), origin="lower")

    dense = to_probability(odds.dense[:])[:, row]
    tint(2, (0.65, 0.45, 0.9), dense)
    tint(2, (1.0, 1.0, 0.75), dense * to_probability(odds.tooth[:])[:, row])
    for bone in TEETH_OF:
        structure = STRUCTURES[bone]
        outline(1, structure.jaw, apply(np.linalg.inv(pose.matrices[structure.jaw]), points_mm))
        outline(3, structure.jaw, head.alignment.head[structure.jaw].to_model(points_mm))
        tint(4, structure.colour, sample(atlas.probabilities[structure.key], points_mm))
    for value, structure in STRUCTURES.items():
        tint(5, structure.colour, (labels.array[:, row] == value).astype(float))
    figure.savefig(PICTURE, dpi=100, pil_kwargs={"quality": 82})


if __name__ == "__main__":
    main()
