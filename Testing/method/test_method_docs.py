import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib import Parameters, draw_labels, outline_teeth
from CBCTJawSegLib.core.numerics.labels import on_grid

ROOT = Path(__file__).parents[2]


def test_the_python_examples_run_and_the_steps_give_what_segment_gives(tmp_path, monkeypatch, tiles):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S):
        exec(example, names)
    assert names["corrected"].landmarks["RGo"].status == "edited"
    result = names["result"]
    by_steps = on_grid(names["labels"], result.labels)
    assert np.array_equal(sitk.GetArrayFromImage(by_steps), sitk.GetArrayFromImage(result.labels))
    assert names["survey"].landmarks == result.landmarks and names["quality"] == result.quality

    rough = draw_labels(*(names[name] for name in ("head", "atlas", "tissues", "parameters")))
    before = rough.labels.array.copy()
    outlined = outline_teeth(names["head"], rough, names["parameters"])
    assert np.array_equal(rough.labels.array, before) and not np.array_equal(outlined.labels.array, before)


def test_every_parameter_is_listed_with_its_default():
    page = (ROOT / "docs/parameters.md").read_text("utf-8")
    listed = dict(re.findall(r"^\| `([a-z]\w+)` \| `?([\w.]+)`? \|", page, re.M))
    defaults = {f.name: "unset" if f.default is None else f.default for f in fields(Parameters)}
    assert listed == {name: str(value).lower().removesuffix(".0") for name, value in defaults.items()}


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
