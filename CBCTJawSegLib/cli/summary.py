"""What several commands print. None of it holds a path, because a path may name the patient."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..core.formats import names
from ..core.formats.notices import SIMULATED
from ..core.structures import EXTRAS, STRUCTURES, TEETH_OF

if TYPE_CHECKING:
    from ..core.result import Result


def print_summary(result: "Result", backups: dict[str, str]) -> None:
    if result.simulated:
        print(SIMULATED)
    volumes = result.volumes_mm3()
    for structure in STRUCTURES.values():
        if structure.key in volumes:
            print(f"{structure.name:<18}{volumes[structure.key] / 1000:8.1f} cm3")
        elif structure.value in TEETH_OF:
            print(f"{structure.name:<18}   not found")
    if "teeth" in result.extras:
        teeth = result.anatomy.teeth
        print(f"Teeth and implants: {len(teeth)}. Numbers that are guesses: {sum(t.guess for t in teeth)}.")
    for canal in result.anatomy.canals:
        print(f"{canal.side} canal: {sum(canal.seen) / len(canal.seen):.0%} is seen, and the rest inferred.")
    for structure in EXTRAS["air"].values():
        if structure.key in volumes:
            print(f"{structure.name}: {volumes[structure.key] / 1000:.1f} cm3")
    for note in result.anatomy.notes:
        print(note)
    if result.guided:
        print("The result holds your corrections. A rerun keeps them, until you pass --clear.")
    print(f"Verdict: {result.quality.verdict}. Places to check: {len(result.quality.doubts)}.")
    for concern in result.quality.concerns:
        print(f"  - {concern}")
    print_backups(backups)
    print(f"Look at {names.HTML_REPORT} or {names.PREVIEW} in the output folder.")


def figure(value: float | None) -> str:
    """Format a score for a table, with a dash for a missing one."""
    return "-" if value is None else f"{value:.3f}"


def print_backups(backups: Mapping[str, str]) -> None:
    from ..analysis.findings import describe_backups

    for line in describe_backups(backups):
        print(line)
