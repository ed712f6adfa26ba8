"""One training step, whatever it is spread over or computed in."""

import dataclasses

import jax
import numpy as np
import optax
import pytest

import jaxraw
from jaxraw.experiments.config import changed, checked
from jaxraw.experiments.hdd import HddJob
from jaxraw.experiments.mssidd import MssiddJob
from jaxraw.tasks.optimiser import Optimiser
from jaxraw.training.trainer import Trainer
from tests import tiny


class Descent(Optimiser):
    """Shows the gradient itself. Adam would blow up rounding errors where it is zero."""

    def build(self):
        return optax.sgd(1.0)


def gradient(config, changes, devices=1, start=0):
    config = checked(changed(config, changes))
    _, task, feed = {"mssidd": MssiddJob, "hdd": HddJob}[config.job](config).prepare()
    task = dataclasses.replace(task, optimiser=Descent(**dataclasses.asdict(task.optimiser)))
    trainer = Trainer(task, 0, devices)
    before = trainer.copy_to_host(trainer.opened(trainer.init()))
    state = trainer.bundled(before._replace(step=before.step + start))
    state, metrics = trainer.step(state, feed.batch(0, devices), 0)
    state, metrics = jax.device_get((trainer.opened(state), metrics))
    return jax.tree.map(np.subtract, before.params, state.params), state, metrics


def assert_close(found, expected, tolerance=1e-4):
    scale = max(np.abs(leaf).max() for leaf in jax.tree.leaves(expected))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale),
        found,
        expected,
    )


@pytest.fixture(scope="module")
def twenty_images(photo_folder):
    changes = {"scenes": 4, "consistency.enabled": True, "model.width": 16, "setting": "raw2rgb"}
    changes["data.sensors"] = jaxraw.load_config("mssidd").data.sensors
    config = changed(tiny.get_config(), changes | {"data.photos": photo_folder})
    return config, gradient(config, {}, start=3)


@pytest.mark.parametrize("devices", [4, 8])
def test_the_papers_twenty_images_give_one_update_on_any_devices(twenty_images, devices):
    config, (expected, expected_state, expected_metrics) = twenty_images
    found, state, metrics = gradient(config, {}, devices, start=3)
    assert min(metrics[name] for name in ("intra", "inter", "adversarial")) > 0
    assert set(state.statistics["model"]) == set(state.statistics["classifier"]) == {"batch_stats"}
    assert_close(found, expected)
    assert_close(state.statistics, expected_state.statistics, 1e-5)
    assert_close(metrics, expected_metrics, 1e-5)


def test_the_network_climbs_the_loss_that_the_classifier_descends(twenty_images):
    config, (halfway, _, _) = twenty_images
    at_start, _, _ = gradient(config, {})
    assert_close(at_start["classifier"], halfway["classifier"])
    first_layer = [each["model"]["Dense_0"]["kernel"] for each in (at_start, halfway)]
    last_layer = [each["model"]["Dense_2"]["kernel"] for each in (at_start, halfway)]
    assert np.abs(np.subtract(*first_layer)).max() > 1e-3
    assert_close(*last_layer)


@pytest.fixture(scope="module")
def demosaicing(photo_folder):
    changes = {"model.width": 16, "data.photos": photo_folder, "accumulation": 1, "average": 0.99}
    config = changed(jaxraw.load_config("hdd"), changes)
    return config, gradient(config, {})


def test_accumulation_rematerialisation_and_sharding_change_nothing(demosaicing):
    config, (expected, _, _) = demosaicing
    found, _, _ = gradient(config, {"accumulation": 2, "remat": True}, devices=4)
    assert_close(found, expected, 1e-3)


def test_mixed_precision_is_close_and_keeps_float32_state(demosaicing):
    config, (expected, _, expected_metrics) = demosaicing
    found, state, metrics = gradient(config, {"precision": "mixed"})
    assert {leaf.dtype for leaf in jax.tree.leaves(state.params)} == {np.dtype("float32")}
    assert 0 < abs(metrics["loss"] - expected_metrics["loss"]) < 0.05
    assert_close(found, expected, 0.05)


def test_the_average_trails_the_weights(demosaicing):
    _, (step, state, _) = demosaicing
    expected = jax.tree.map(
        lambda now, fall: now + 0.1 * fall, state.params["model"], step["model"]
    )
    assert_close(state.average, expected, 1e-6)


@pytest.mark.parametrize("name", ["nafnet", "restormer"])
def test_mixed_precision_spares_the_first_and_last_layers(photo_folder, name):
    changes = {"model.name": name, "data.photos": photo_folder, "precision": "mixed"}
    _, task, feed = MssiddJob(checked(changed(jaxraw.load_config("mssidd"), changes))).prepare()
    state = jax.eval_shape(task.init, jax.random.key(0))
    step = jax.export.export(jax.jit(task.step), platforms=["tpu"])
    text = step(state, feed.batch(0), jax.random.key(0)).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.convolution" in line]
    on_images = [line for line in products if "x32x32x4x" in line]
    assert on_images
    assert not any("bf16" in line for line in on_images)
    assert sum("bf16" in line for line in products) > len(on_images)
