"""Two real processes on loopback, and work directories in a bucket."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import fsspec
import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from etils import epath
from safetensors.numpy import load_file

import jaxraw
from jaxraw import cli
from jaxraw.experiments import run
from jaxraw.experiments.config import changed
from jaxraw.training.checkpoints import Checkpoints
from jaxraw.training.trainer import Trainer

TINY = Path(__file__).parents[1] / "tiny.py"
STEPS = 60
CENSUS = """
import json, sys, jax.numpy as jnp, numpy as np, pathlib
from jaxraw.data.batches import Feed, Source
from jaxraw.evaluation.scoring import collect
from jaxraw.ops import hosts
from jaxraw.training import loop

class Census:
    def init(self, key): return {"seen": jnp.zeros(12)}
    def weights(self, state): return state
    def step(self, state, batch, key):
        seen = state["seen"].at[batch["index"]].add(batch["valid"] * 1.0)
        return {"seen": seen}, {"loss": seen.sum(), "learning_rate": seen.sum()}

def measure(batch):
    measured.extend(batch["index"].tolist())
    return {("a", 1): {"psnr": batch["index"]}}

hosts.join(sys.argv[2], 2, int(sys.argv[3]))
feed = Feed(Source(12, lambda index, rng: [{"index": np.int32(index)}]), 3, 1, 1, seed=0)
plan, measured = loop.Plan(4, 0, 4, 9, 9, 9, True, shard=True), []
validate = lambda _: ({"": 0.0}, np.zeros((2, 2, 3)))
seen = loop.fit(Census(), feed, validate, plan, pathlib.Path(sys.argv[1])).weights["seen"]
scored = collect(measure, ({"index": np.int32(index)} for index in range(7)), 2)["a", 1]["psnr"]
print(json.dumps([seen.tolist(), scored.tolist(), measured]))
"""


def start_pair(command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return [
        subprocess.Popen(
            [sys.executable, *map(str, command(address, process))],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for process in range(2)
    ]


def finish(pair):
    try:
        outputs = [process.communicate(timeout=600) for process in pair]
    finally:
        for process in pair:
            process.kill()
    return [process.returncode for process in pair], outputs


def settings(photos):
    return {
        "data.photos": str(photos),
        "steps": STEPS,
        "checkpoint_every": 10,
        "log_every": 5,
        "consistency.enabled": True,
        "evaluation.scenes": 3,
        "optimiser.rate": 1e-4,
    }


def test_two_processes_see_and_score_each_example_once(tmp_path):
    codes, outputs = finish(start_pair(lambda *own: ["-c", CENSUS, tmp_path, *own]))
    assert codes == [0, 0], outputs
    first, second = (json.loads(output.splitlines()[-1]) for output, _ in outputs)
    assert first[:2] == second[:2] == [[1] * 12, list(range(7))]
    assert (first[2], second[2]) == ([0, 1, 4, 5], [2, 3, 6, 6])


@pytest.mark.slow
def test_two_processes_survive_a_kill_and_end_where_one_does(tmp_path, photo_folder):
    def command(address, process):
        changes = settings(photo_folder) | {"shard": True}
        return [
            *("-m", "jaxraw.main", "--config", TINY, "--workdir", tmp_path / "two"),
            *("--coordinator", address, "--processes", 2, "--process", process),
            *(f"--config.{key}={value}" for key, value in changes.items()),
        ]

    def latest():
        return max((int(path.name) for path in folder.iterdir() if path.name.isdigit()), default=0)

    def signalled(number):
        before, pair = latest(), start_pair(command)
        while latest() == before and pair[0].poll() is None:
            time.sleep(0.01)
        pair[1].send_signal(number)
        return finish(pair)

    (folder := tmp_path / "two" / "checkpoints").mkdir(parents=True)
    codes, outputs = signalled(signal.SIGKILL)
    assert all(codes), outputs
    codes, outputs = signalled(signal.SIGTERM)
    assert codes == [cli.INTERRUPTED] * 2, outputs
    assert "Resuming from step" in outputs[0][1]
    assert latest() < STEPS

    config = changed(jaxraw.load_config(TINY), settings(photo_folder))
    shutil.copytree(tmp_path / "two", tmp_path / "moved")
    codes, outputs = finish(start_pair(command))
    assert codes == [0, 0], outputs
    assert ["Report:" in log for _, log in outputs] == [True, False]
    assert len(list((tmp_path / "two" / "tensorboard").iterdir())) == 3  # one for each start

    expected = jaxraw.train(config, tmp_path / "one")["scores"]
    jaxraw.train(changed(config, {"devices": 3}), tmp_path / "moved")
    losses, weights = {}, {}
    for name in ("one", "two", "moved"):
        scores = json.loads((tmp_path / name / "results.json").read_text())["scores"]
        assert [r["images"] for r in scores] == [3] * len(expected)
        assert [r["psnr"] for r in scores] == pytest.approx([r["psnr"] for r in expected], abs=0.02)
        note = json.loads((tmp_path / name / f"checkpoints/{STEPS}/note/metadata").read_text())
        losses[name] = note["history"]["train/loss"]
        weights[name] = load_file(tmp_path / name / "model" / "weights.safetensors")
        np.testing.assert_allclose(losses[name], losses["one"], rtol=1e-4)
        kernel = "params/Dense_2/kernel"
        np.testing.assert_allclose(weights[name][kernel], weights["one"][kernel], atol=1e-4)


def test_sharding_splits_the_state_and_changes_no_update(photo_folder):
    changes = {"data.photos": str(photo_folder), "optimiser.name": "adamw", "model.width": 16}
    changes |= {"model.encoders": (0,), "model.decoders": (0,), "consistency.enabled": False}
    _, task, feed = run.open_job(changed(jaxraw.load_config("mssidd"), changes)).prepare()
    losses, held = {}, {}
    for shard in (False, True):
        trainer = Trainer(task, 0, 2, shard)
        state = trainer.init()
        for step in range(3):
            state, metrics = trainer.step(state, feed.batch(step, 2), step)
        losses[shard] = float(metrics["loss"])
        held[shard] = sum(leaf.addressable_data(0).size for leaf in jax.tree.leaves(state))
    assert losses[True] == pytest.approx(losses[False], rel=1e-5)
    assert held[True] == pytest.approx(held[False] / 2, rel=0.01)


@pytest.mark.parametrize(
    "options", ["--processes 2", "--coordinator 127.0.0.1:1 --processes 2 --process 2"]
)
def test_a_half_described_cluster_is_refused(options, capsys):
    assert cli.main(["train", "--config", "mssidd", *options.split()]) == 1
    assert "--process" in capsys.readouterr().err


def test_a_work_directory_in_a_bucket(tmp_path, photo_folder, monkeypatch):
    """The bucket is in memory. Orbax reaches buckets by its own means, so it gets a folder."""
    bucket, manager, given = fsspec.filesystem("memory"), ocp.CheckpointManager, []
    monkeypatch.setattr(epath.gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(epath.backend.fsspec_backend, "fs", lambda path: bucket)
    monkeypatch.setattr(
        type(bucket),
        "_strip_protocol",
        staticmethod(lambda path: "/" + path.split("//")[-1].strip("/")),
    )

    def local_manager(folder, options):
        given.append(str(folder))
        return manager(tmp_path / "checkpoints", options=options)

    monkeypatch.setattr(ocp, "CheckpointManager", local_manager)
    monkeypatch.chdir(tmp_path)
    command = ["--config", str(TINY), f"--config.data.photos={photo_folder}"]
    assert cli.main(["train", *command, "--workdir", "gs://bucket/run"]) == 0
    assert given == ["gs://bucket/run/checkpoints"]
    assert list(tmp_path.iterdir()) == [tmp_path / "checkpoints"]
    stored = {Path(name).relative_to("/bucket/run").parts[0] for name in bucket.find("/bucket")}
    assert stored == {"run.json", "results.json", "report.html", "model", "tensorboard"}
    assert jaxraw.load("gs://bucket/run/model").provenance["step"] == Checkpoints(tmp_path).latest
    assert cli.main(["train", *command, "--workdir", "gs://bucket/run", "--config.seed=1"]) == 1
