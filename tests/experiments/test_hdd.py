import itertools

import jax
import numpy as np
import pytest
import skimage

import jaxraw
from jaxraw.camera.patterns import FAMILIES
from jaxraw.experiments.config import changed, checked
from jaxraw.experiments.hdd import HddJob
from jaxraw.training.trainer import Trainer
from tests import layouts
from tests.weights import small_model

SMALL = {"steps": 2, "devices": 1, "model.width": 8, "model.groups": 1, "model.blocks": 1}


def config_with(name, changes):
    return checked(
        changed(jaxraw.load_config(name), SMALL | {"evaluation.batch_size": 1} | changes)
    )


def cells(records, *fields):
    return [tuple(record[field] for field in fields) for record in records]


def test_the_paper_recipe_scores_patches_whole_images_dead_pixels_and_binning(tmp_path):
    download = layouts.write_hdd(tmp_path / "hdd", full=(53, 67))  # a multiple of no pattern
    config = config_with("hdd:paper", {"data.path": download, "scenes": 2, "maskout": 0.01})
    results = jaxraw.train(config, tmp_path / "run")
    subsets, systems = ("hard patches", "whole images"), ("bilinear", "ESUM")
    assert cells(results["scores"], "subset", "system", "domain") == [
        *itertools.product(subsets, systems, FAMILIES)
    ]
    assert cells(results["binning"], "subset", "domain") == [
        *itertools.product(subsets, ("quad", "nona"))
    ]
    assert cells(results["dead_pixels"], "repair", "domain") == [
        *itertools.product(("interpolated", "masked"), FAMILIES)
    ]
    assert {(record["iso"], record["images"]) for record in results["scores"]} == {(3200, 5)}
    assert "stand-in" in results["data"]["colour"]
    assert "fitted" in results["data"]["noise"][0]["origin"]
    assert results["data"]["name"] != "HDD"
    assert (tmp_path / "run" / "report.html").read_text().count("<img") == 3


def test_stages_train_a_model_for_each_iso_and_one_for_all(photo_folder, tmp_path):
    config = config_with(
        "hdd:per_iso", {"data.photos": photo_folder, "steps": 8, "patterns": ("quad",)}
    )
    config.update(isos=(400, 3200))
    config.evaluation.whole_images = 0
    del config.stages.iso0800, config.stages.iso1600
    results = jaxraw.train(config, tmp_path)
    assert cells(results["models"], "system", "step") == [
        ("ESUM", 2),
        ("ESUM", 2),
        ("ESUM conditioned", 8),
    ]
    expected = itertools.product(("ESUM", "ESUM conditioned", "bilinear"), (400, 3200))
    assert sorted(cells(results["scores"], "system", "iso")) == list(expected)
    assert "not HDD" in results["data"]["summary"]
    assert jaxraw.load(tmp_path / "model").contract.noise_input
    assert not jaxraw.load(tmp_path / "stages" / "iso0400" / "model").contract.noise_input


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("hdd", {}),
        ("hdd:clean", {"model.name": "jdndm", "patterns": ("quad",)}),
        ("hdd", {"model.name": "srum", "model.head": "packing"}),
        ("hdd", {"model.name": "lsum"}),
    ],
)
def test_every_demosaicer_learns(photo_folder, preset, changes):
    quick = {"data.photos": photo_folder, "steps": 20, "scenes": 1, "optimiser.name": "adamw"}
    _, task, feed = HddJob(config_with(preset, quick | changes)).prepare()
    trainer, batch, losses = Trainer(task, 0, 1), feed.batch(0), []
    state = trainer.init()
    for _ in range(20):
        state, metrics = trainer.step(state, batch, 0)
        losses.append(float(metrics["loss"]))
    assert losses[-1] < losses[0] - 0.1


def test_whole_images_are_restored_in_one_piece(photo_folder):
    job = HddJob(config_with("hdd:clean", {"data.photos": photo_folder, "patterns": ("nona",)}))
    model = small_model("esum", {"masks": True}, width=8)
    clean = job.data.test["whole images"]()[0]["clean"]
    indicators = FAMILIES["nona"].colours(100, 110)[..., None] == range(3)
    embedded = np.dstack([(clean / 13496 * indicators).sum(-1), indicators])
    codes = np.floor(np.clip((model(2 * embedded[None] - 1)[0] + 1) / 2, 0, 1) * 13496)
    expected = skimage.metrics.peak_signal_noise_ratio(
        clean[2:-2, 2:-2] * 1.0, np.float64(codes[2:-2, 2:-2]), data_range=13496
    )
    assert job.score(model)["scores"][-1]["psnr"] == pytest.approx(expected, abs=1e-3)


def test_pixelshift_draws_noise_for_each_patch(tmp_path):
    config = config_with("hdd:pixelshift", {"data.path": layouts.write_pixelshift(tmp_path)})
    _, _, feed = HddJob(config).prepare()
    batch = jax.tree.map(lambda x: x.reshape(48, *x.shape[2:]), feed.batch(0))
    assert batch["layout"].tolist() == [0, 1, 2] * 16
    assert len(np.unique(batch["noise"], axis=0)) == 16


def test_a_named_dng_gives_the_colour(shared, photo_folder):
    dng = shared / "data" / "raws" / "gopro_hero7_iso267.dng"
    job = HddJob(config_with("hdd", {"data.photos": photo_folder, "data.dng": dng}))
    assert job.description["colour"] == f"from {dng.name}"
    assert np.diag(job.benchmark.colour.awb) == pytest.approx([1.734, 1, 2.055], abs=0.002)
    assert job.benchmark.colour.ccm.sum(0) == pytest.approx([1, 1, 1], abs=1e-4)
