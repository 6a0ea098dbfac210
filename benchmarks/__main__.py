"""Runs one benchmark and prints its figures."""

import argparse
import json
from pathlib import Path

from . import (
    anatomy,
    corrections,
    fields,
    figures,
    intraoral,
    judgement,
    openkbp,
    panel_speed,
    real_cbct,
    reference_points,
    refusals,
    robustness,
    roots,
    shortcuts,
    simulated,
    sites,
    speed,
    surgery,
)
from .bench import Bench

BENCHMARKS = {
    "simulated": simulated.accuracy,
    "simulated-variants": simulated.every_variant,
    "simulated-experiments": simulated.experiments,
    "openkbp": openkbp.accuracy,
    "openkbp-experiments": openkbp.experiments,
    "real-cbct": real_cbct.steadiness,
    "invention": real_cbct.invention,
    "roots": roots.tips,
    "thick-slices": roots.thick_slices,
    "resection": roots.resection,
    "refusals": refusals.run,
    "anatomy": anatomy.run,
    "small-fields": fields.run,
    "landmark-corrections": corrections.landmarks,
    "one-atlas": corrections.one_atlas,
    "robustness": robustness.run,
    "paper-registration": simulated.paper_registration,
    "points": reference_points.run,
    "speed": speed.run,
    "speed-commands": speed.commands,
    "speed-panel": panel_speed.run,
    "speed-library": speed.library,
    "shortcuts": shortcuts.run,
    "printing": surgery.printing,
    "measuring": surgery.measuring,
    "comparing": surgery.comparing,
    "figures": figures.run,
    "judgement": judgement.run,
    "sites": sites.generated,
    "sites-repeated": sites.repeated,
    "intraoral": intraoral.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--data", type=Path, help="the folder of public scans")
    parser.add_argument(
        "--work",
        type=Path,
        required=True,
        help="for scans, previews and figures",
    )
    args = parser.parse_args()
    for name in args.names:
        print(name, json.dumps(BENCHMARKS[name](Bench(args.data, args.work)), indent=1), flush=True)


if __name__ == "__main__":
    main()
