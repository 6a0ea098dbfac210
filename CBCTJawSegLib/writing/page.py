"""The parts of an HTML report. A page holds its pictures, runs no script and loads nothing."""

import base64
import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from html import escape
from importlib import resources
from os import PathLike
from string import Template

import SimpleITK as sitk

from .. import __version__
from ..anatomy.cephalometry.measurements import Measurement
from ..core.formats.notices import DISCLAIMER, SIMULATED
from ..core.system.atomic import atomic_file
from .pictures.views import Picture


@dataclass(frozen=True)
class Row:
    """A table's row of plain text. ``style`` is "marked" for what needs a look, or "faint"."""

    cells: Sequence[object]
    style: str = ""


def write_html(
    path: str | PathLike[str],
    title: str,
    parts: Iterable[str],
    *,
    facts: str,
    label: str = "",
    simulated: bool,
) -> None:
    """Writes a page. ``parts`` are HTML, while ``facts`` and the case's ``label`` are plain text."""
    head = [f'<p class="case">{escape(label)}</p>'] * bool(label)
    about = f"Report of {date.today().isoformat()}. {facts} CBCTJawSeg {__version__}. {DISCLAIMER}"
    head += [
        f'<p class="muted">{escape(about)}</p>',
        *[f'<p class="banner simulated">{SIMULATED}</p>'] * simulated,
    ]
    template = Template(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.substitute(title=escape(title), body="\n".join([*head, *parts]))
    with atomic_file(path) as partial:
        partial.write_text(page, "utf-8", "replace")


def voxel_size(image: sitk.Image) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(f"{mm:.3g}" for mm in image.GetSpacing()) + " mm"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def section(title: str, *parts: str) -> str:
    """Returns a section with a heading, which stays together on one printed page."""
    return f"<section><h2>{escape(title)}</h2>{''.join(parts)}</section>"


def folded(title: str, *parts: str) -> str:
    """Returns a collapsed section, which is printed only if it has been opened."""
    return f"<details><summary>{escape(title)}</summary>{''.join(parts)}</details>"


def table(heads: Sequence[str], rows: Iterable[Row], *, numbers: Collection[int] = ()) -> str:
    """Returns a table. The columns whose indices are in ``numbers`` are aligned to the right."""

    def line(tag: str, row: Row) -> str:
        aligned = [' class="number"' * (column in numbers) for column in range(len(row.cells))]
        cells = (
            f"<{tag}{align}>{escape(str(c))}</{tag}>" for align, c in zip(aligned, row.cells, strict=True)
        )
        return (f'<tr class="{row.style}">' if row.style else "<tr>") + "".join(cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="scroll"><table><thead>{line("th", Row(heads))}</thead>{body}</table></div>'


def figure_row(figure: Measurement) -> Row:
    style = "marked" if figure.doubtful else "faint" * (figure.value is None)
    return Row((figure.name, figure.text, figure.remark), style)


def figures(pictures: Iterable[Picture], columns: int) -> str:
    return f'<div class="figures" style="--columns:{columns}">{"".join(map(_figure, pictures))}</div>'


def true_size_figures(pictures: Iterable[Picture], pixel_mm: float) -> str:
    """Returns pictures that print at the size of the patient."""
    shown = (_figure(one, f' style="width:{one.image.width * pixel_mm:.1f}mm"') for one in pictures)
    return f'<div class="true-size">{"".join(shown)}</div>'


def _figure(picture: Picture, attributes: str = "") -> str:
    data = io.BytesIO()
    picture.image.save(data, "JPEG", quality=90, subsampling=0)
    source = "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()
    caption = escape(picture.caption)
    return (
        f'<figure{attributes}><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'
    )
