"""Each network trains, resumes and exports. These are smoke tests: a few steps on two small scans."""

from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the packages for training")

from CBCTJawSegLib.core.system.onnx_runtime import load_network
from tools.generator.generate import HELD_OUT_SEEDS
from tools.training.__main__ import RECIPES
from tools.training.examples import store_example
from tools.training.export import read_onnx, write_onnx
from tools.training.loop import scores_of, train, validate
from tools.training.unet import UNet

pytestmark = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore:Constant folding"
)


@pytest.fixture(scope="module")
def with_scans(work):
    for seed in (3, HELD_OUT_SEEDS):
        centre_mm = np.array([0.0, 8, 0])
        store_example(
            work / "sources", seed, work, centre_mm=centre_mm, voxel_mm=0.8, diameter_mm=80, height_mm=56
        )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield work
    torch.set_num_threads(threads)


def on_one_batch(name, work):
    """The network's task with the same batch at every step, which it must then learn quickly."""
    task = RECIPES[name].task(work)
    batch = task.batch(np.random.default_rng(1), False)
    return replace(task, batch=lambda rng, held_out: batch, validation_batches=1), batch


def new_network(task):
    torch.manual_seed(0)
    return UNet(task.design)


@pytest.mark.parametrize("name", RECIPES)
def test_a_network_learns_and_its_export_gives_the_same_scores(name, with_scans, tmp_path, monkeypatch):
    monkeypatch.setattr("tools.training.loop.WARM_UP_STEPS", 4)
    task, batch = on_one_batch(name, with_scans)
    tensors = {key: torch.from_numpy(array) for key, array in batch.items()}
    before = task.loss(tensors, scores_of(new_network(task), tensors)).item()
    trained = train(task, new_network(task), tmp_path / "checkpoint.pt", range(4))
    scores = scores_of(trained, tensors).detach()
    assert task.loss(tensors, scores).item() < before

    write_onnx(trained, 4, tmp_path / "weights.onnx")
    exported = load_network(tmp_path / "weights.onnx").run(None, {"cells": batch["cells"][0]})[0]
    kept = slice(task.design.margin, -task.design.margin or None)
    expected = scores_of(trained, {"cells": tensors["cells"]}).detach()[0, kept, kept, kept].numpy()
    assert np.abs(exported - expected).max() < 0.01 * np.abs(expected).max()

    read_back, steps = read_onnx(task.design, tmp_path / "weights.onnx")
    assert steps == 4
    for ours, theirs in zip(read_back.parameters(), trained.parameters(), strict=True):
        assert torch.allclose(ours, theirs, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "figure", "least"),
    [
        ("locating", "lower Dice", 0.7),
        ("tooth", "Dice", 0.6),
        ("tissues", "bone Dice", 0.7),
        ("canal", "Dice", 0.5),
    ],
)
def test_the_shipped_weights_can_be_trained_on_and_score_well_on_held_out_scans(
    name, figure, least, with_scans
):
    task = replace(RECIPES[name].task(with_scans), validation_batches=3)
    network, steps = read_onnx(task.design, RECIPES[name].weights)
    assert steps == RECIPES[name].steps
    assert validate(task, network)[figure] > least > validate(task, new_network(task))[figure]


def test_interrupted_training_ends_as_if_it_had_not_been(with_scans, tmp_path, monkeypatch):
    monkeypatch.setattr("tools.training.loop.SAVE_EVERY", 2)
    task = replace(RECIPES["parting"].task(with_scans), validation_batches=1)
    whole = train(task, new_network(task), tmp_path / "whole.pt", range(4))
    calls = []

    def failing_loss(batch, scores):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return task.loss(batch, scores)

    with pytest.raises(KeyboardInterrupt):
        train(replace(task, loss=failing_loss), new_network(task), tmp_path / "resumed.pt", range(4))
    resumed = train(task, new_network(task), tmp_path / "resumed.pt", range(4))
    assert all(torch.equal(*pair) for pair in zip(whole.parameters(), resumed.parameters(), strict=True))
