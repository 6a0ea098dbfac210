"""What several commands print. None of it holds a path, because a path may name the patient."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from ..core.formats import names
from ..core.formats.notices import SIMULATED
from ..core.structures import EXTRAS, FDI, IMPLANTS, STRUCTURES, TEETH_OF, UNNUMBERED

if TYPE_CHECKING:
    from ..anatomy.cephalometry.measurements import Measurement
    from ..core.result import Anatomy, Result


def print_summary(result: "Result", backups: dict[str, str]) -> None:
    from ..anatomy.cephalometry.field import Field
    from ..anatomy.volumes import volume_figures

    if result.simulated:
        print(SIMULATED)
    volumes = volume_figures(result, result.volumes_mm3(), Field.of_result(result))
    for structure in STRUCTURES.values():
        if structure.key in volumes:
            _print_volume(volumes[structure.key])
        elif structure.value in TEETH_OF:
            print(f"{structure.name:<22}   not found")
    if "teeth" in result.extras:
        _print_teeth(result.anatomy)
    for canal in result.anatomy.canals:
        print(f"{canal.side} canal: {sum(canal.seen) / len(canal.seen):.0%} is seen, and the rest inferred.")
    for structure in EXTRAS["air"].values():
        if structure.key in volumes:
            _print_volume(volumes[structure.key])
    for note in result.anatomy.notes:
        print(note)
    if result.guided:
        print("The result holds your corrections. A rerun keeps them, until you pass --clear.")
    print(f"Verdict: {result.quality.verdict}. Places to check: {len(result.quality.doubts)}.")
    for concern in result.quality.concerns:
        print(f"  - {concern}")
    print_backups(backups)
    print(f"Look at {names.HTML_REPORT} or {names.PREVIEW} in the output folder.")


def _print_teeth(anatomy: "Anatomy") -> None:
    kinds: dict[str, Mapping[str, Collection[int]]] = {
        "Numbered teeth": FDI,
        "Other tooth-like pieces": UNNUMBERED,
        "Implants": IMPLANTS,
    }
    for name, by_jaw in kinds.items():
        count = sum(tooth.value in values for tooth in anatomy.teeth for values in by_jaw.values())
        if count or by_jaw is FDI:
            print(f"{name}: {count}.", end=" ")
    print(f"Numbers that are guesses: {len(anatomy.guesses)}.")


def _print_volume(volume: "Measurement") -> None:
    text = "   not given" if volume.value is None else f"{volume.value:8.1f} cm3"
    print(f"{volume.name:<22}{text}  {volume.remark}".rstrip())


def print_figures(figures: "Mapping[str, Measurement]") -> None:
    for one in figures.values():
        text = one.text.replace("°", " deg").replace("³", "3")  # Not every console can show these signs.
        print(f"{one.name:<36}{text:>11}  {one.remark}".rstrip())


def print_gaps(result: "Result") -> None:
    for tooth in result.anatomy.teeth:
        if tooth.canal_mm is not None:
            name = f"{EXTRAS['teeth'][tooth.value].name} to the canal"
            remark = f"doubtful: {'; '.join(tooth.canal_doubts)}" * bool(tooth.canal_doubts)
            print(f"{name:<36}{tooth.canal_mm:8.1f} mm  {remark}".rstrip())


def figure(value: float | None) -> str:
    """Format a score for a table, with a dash for a missing one."""
    return "-" if value is None else f"{value:.3f}"


def print_backups(backups: Mapping[str, str]) -> None:
    from ..analysis.findings import describe_backups

    for line in describe_backups(backups):
        print(line)
