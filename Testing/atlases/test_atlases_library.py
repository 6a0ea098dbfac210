import errno
import json
import os
import shutil
import subprocess
import sys
from hashlib import sha256

import numpy as np
import pytest
import SimpleITK as sitk
from stand_in_core.core import HAS_NO_JAWS
from stand_in_core.fixtures import command, head, start, write

from CBCTJawSegLib.atlases import library as library_module
from CBCTJawSegLib.atlases.library import AlreadyAdded, Library
from CBCTJawSegLib.core.errors import Cancelled, InputError, JawSegError
from CBCTJawSegLib.core.landmark_types import Landmark
from CBCTJawSegLib.core.system.locks import locked
from CBCTJawSegLib.writing.volumes import write_segmentation

pytestmark = pytest.mark.usefixtures("stand_in")


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "Bibliothèque 1")


def voxels(image):
    return sitk.GetArrayFromImage(image)


def contents(library):
    return {
        path: path.read_bytes() for path in library.path.rglob("*") if path.is_file() and path.stat().st_size
    }


def test_an_atlas_comes_back_as_it_went_in(library):
    scan, labels = head()
    library.add(
        scan, sitk.Cast(labels == 2, sitk.sitkFloat32), label_map={1: "mandible"}, landmarks={"me": (1, 2, 3)}
    )
    (entry,) = Library(library.path).entries()
    assert entry.structures == {2}
    assert entry.landmarks["Me"] == Landmark((1, 2, 3), "edited")
    assert entry.scan().IsSameImageGeometryAs(scan) and np.array_equal(voxels(entry.scan()), voxels(scan))
    assert np.array_equal(voxels(entry.labels()), 2 * voxels(labels == 2))
    assert np.array_equal(entry.arrays()["labels"], voxels(entry.labels()))
    assert library.check() == []


def test_the_commands_add_list_check_and_remove(library, tmp_path, capsys):
    scan, labels = (write(image, tmp_path / f"{n}.nii.gz") for n, image in enumerate(head()))
    assert command("atlas", "add", library.path, scan, labels, "--map", "2=mandible", "--name", "first") == 0
    assert command("atlas", "add", library.path, scan, labels, "--map", "2=mandible") == 0
    assert "already in the library as first" in capsys.readouterr().out
    assert command("atlas", "list", library.path) == command("atlas", "check", library.path) == 0
    assert capsys.readouterr().out.split()[:5] == ["first", "16x15x14", "1.5x2x2.5", "mm", "mandible"]
    assert command("atlas", "remove", library.path, "..") == 1
    assert command("atlas", "remove", library.path, "FIRST") == 0
    assert [path.name for path in contents(library)] == ["library.json"]


def test_no_name_reaches_the_library(library, tmp_path):
    scan, labels = head()
    for image in (scan, labels):
        image.SetMetaData("PatientName", "Jane Doe")
    landmarks = {"Me": Landmark((1, 2, 3), note="Jane Doe")}
    library.add(scan, labels, landmarks=landmarks)
    library.add(*(write(image, tmp_path / "Doe" / f"Doe{n}.nrrd") for n, image in enumerate(head(1))))
    for path, content in contents(library).items():
        assert "Doe" not in str(path.relative_to(library.path))
        assert b"Jane" not in content and (path.suffix != ".json" or b"Doe" not in content)
    assert scan.GetMetaData("PatientName") == "Jane Doe"


def test_a_segmentation_is_read_by_name_even_when_cropped_and_stored_otherwise(library, tmp_path):
    scan, labels = head()
    write_segmentation(sitk.DICOMOrient((labels == 1)[1:12, 2:13, 7:13], "IRA"), tmp_path / "a.seg.nrrd")
    entry = library.add(scan, tmp_path / "a.seg.nrrd")
    assert entry.structures == {1}
    assert np.array_equal(voxels(entry.labels()), voxels(labels == 1))


def test_a_refused_atlas_leaves_nothing(library, stand_in):
    scan, labels = head()
    labels.SetOrigin((0, 0, 0))
    with pytest.raises(InputError, match="do not lie on the scan"):
        library.add(scan, labels)
    with pytest.raises(InputError, match="name"):
        library.add(*head(), name="../up")
    assert stand_in.calls("prepare") == []
    with pytest.raises(InputError, match="No jaws"):
        library.add(*head(order=HAS_NO_JAWS))
    with pytest.raises(Cancelled):
        library.add(*head(), cancel=lambda: True)
    assert not library.path.exists()


def test_the_same_scan_is_noticed_in_another_form_before_any_registration(library, stand_in):
    scan, labels = head()
    name = library.add(scan, labels).name
    turned = sitk.Cast(sitk.DICOMOrient(scan, "SAR"), sitk.sitkFloat32)
    with pytest.raises(AlreadyAdded, match=name):
        library.add(turned, labels)
    with pytest.raises(InputError, match="other labels"):
        library.add(turned, labels, label_map="2=mandible")
    assert len(stand_in.calls("prepare")) == 1
    assert library.add(turned, labels, label_map="2=mandible", replace=True).structures == {2}
    assert library.names() == [name] and len(contents(library)) == 5


def test_folders_that_are_not_our_libraries_are_refused(library, tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        library.entries()
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(InputError, match="not empty"):
        Library(tmp_path).add(*head())
    library.add(*head())
    (library.path / "library.json").write_text(
        json.dumps({"format": library_module.FORMAT, "format_version": 2})
    )
    for action in (
        library.entries,
        library.check,
        lambda: library.add(*head(1)),
        lambda: library.remove("x"),
    ):
        with pytest.raises(InputError, match="format version 2"):
            action()


def test_a_new_head_model_prepares_each_atlas_again_once(library, stand_in, monkeypatch):
    library.add(*head(), landmarks={"Me": (1, 2, 3)})
    monkeypatch.setenv("STAND_IN_MODEL", "second")
    assert not library.entries()[0].is_current()
    assert [library.entries()[0].arrays()["model"] for _ in range(2)] == ["second"] * 2
    assert len(stand_in.calls("prepare")) == 2 and len(contents(library)) == 5
    assert library.entries()[0].landmarks["Me"].status == "edited"


def test_an_outdated_library_serves_even_if_it_cannot_be_written(library, monkeypatch):
    library.add(*head())
    before = contents(library)
    monkeypatch.setenv("STAND_IN_MODEL", "second")
    monkeypatch.setattr(os, "fsync", full_disk_at(0))
    assert library.entries()[0].arrays()["model"] == "second"
    assert contents(library) == before


@pytest.mark.parametrize("damaged", ["scan-*", "labels-*", "prepared-*", "atlas.json"])
def test_damage_is_found_and_the_atlas_can_be_mended_or_removed(library, damaged, capsys):
    library.add(*head(1))
    entry = library.add(*head())
    (path,) = entry.folder.glob(damaged)
    path.write_bytes(path.read_bytes()[:-20])
    (fault,) = library.check()
    assert entry.name in fault
    assert command("atlas", "check", library.path) == 1
    assert command("atlas", "check", library.path, "--repair") == (0 if damaged == "prepared-*" else 1)
    library.remove(entry.name)
    assert library.check() == [] and len(library.entries()) == 1


def full_disk_at(failing):
    calls = iter(range(1000))

    def fsync(_):
        if next(calls) >= failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return fsync


@pytest.mark.parametrize("seed", [0, 1], ids=["replacing", "adding"])
@pytest.mark.parametrize("failing", range(4))
def test_a_full_disk_leaves_the_library_as_it_was(library, monkeypatch, seed, failing):
    library.add(*head())
    before = contents(library)
    monkeypatch.setattr(os, "fsync", full_disk_at(failing))
    with pytest.raises(JawSegError, match="No space"):
        library.add(*head(seed), label_map="2=mandible", replace=True)
    assert contents(library) == before


@pytest.mark.parametrize("seed", [0, 1], ids=["replacing", "adding"])
def test_a_kill_at_any_step_leaves_the_old_library_or_the_new(library, tmp_path, monkeypatch, seed):
    """A kill leaves the disk as it is at that moment, so each copy here is what one would leave."""
    library.add(*head())
    copies = []

    def copying(step):
        def wrapped(*args, **options):
            copies.append(Library(shutil.copytree(library.path, tmp_path / str(len(copies)))))
            return step(*args, **options)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, copying(getattr(os, name)))
        library.add(*head(seed), label_map="2=mandible", replace=True)
    states = set()
    for copy in copies:
        assert copy.check() == []
        states.add(frozenset(entry.structures for entry in copy.entries()))
        copy.add(*head(2))
        assert len(contents(copy)) == 1 + 4 * len(copy.entries())
    old = frozenset({1, 2})
    new = frozenset({2})
    assert states == {frozenset({old}), frozenset({old, new} if seed else {new})}


def test_a_second_writer_is_kept_out_but_a_reader_is_not(library, monkeypatch):
    name = library.add(*head()).name
    monkeypatch.setattr(library_module, "WAIT_SECONDS", 0)
    with locked(library.path, "The library", wait_seconds=0):
        for action in (lambda: library.add(*head(1)), lambda: library.remove(name)):
            with pytest.raises(JawSegError, match="locked"):
                action()
        assert library.names() == [name] and library.check() == []


def test_writers_at_the_same_time_lose_nothing(library, tmp_path):
    pairs = [
        [write(image, tmp_path / f"{seed}-{n}.mha") for n, image in enumerate(head(seed))] for seed in (0, 1)
    ]
    writers = [start("atlas", "add", library.path, *pair) for pair in (*pairs, pairs[0])]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(library.entries()) == 2 and library.check() == []


def test_listing_needs_only_what_slicer_has(library):
    library.add(*head())
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['numba', 'filelock', 'psutil', 'matplotlib']));"
        "from CBCTJawSegLib import Library; print(len(Library(sys.argv[1]).entries()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, library.path]).strip() == b"1"


def test_a_library_of_format_1_opens(library):
    """Written out here without the library's own code. It must open in every release."""
    scan, labels = head()
    folder = library.path / "atlases/old"
    files = {"prepared": "prepared-0123456789abcdef.npz"}
    for role, image in (("scan", scan), ("labels", labels)):
        path = write(image, folder / "new.nrrd")
        files[role] = path.rename(folder / f"{role}-{sha256(path.read_bytes()).hexdigest()[:16]}.nrrd").name
    record = {
        "structures": ["maxilla", "mandible"],
        "landmarks": {"Me": [[1, 2, 3], "edited", 1.0], "N": [None, "absent", 0.0]},
        "scan_digest": sha256(b"(16, 15, 14)" + voxels(scan).astype("<f4").tobytes()).hexdigest(),
        "labels_digest": sha256(b"(16, 15, 14)" + voxels(labels).astype("<f4").tobytes()).hexdigest(),
        "size": [16, 15, 14],
        "spacing_mm": [1.5, 2.0, 2.5],
        "preparation": "an earlier head model",
        "files": files,
    }
    (folder / "atlas.json").write_text(json.dumps(record))
    (library.path / "library.json").write_text('{"format": "CBCTJawSeg atlas library", "format_version": 1}')

    assert np.array_equal(library.entries()[0].arrays()["labels"], voxels(labels))
    assert library.check() == []
    with pytest.raises(AlreadyAdded):
        library.add(scan, labels, landmarks={"Me": (1, 2, 3)})
