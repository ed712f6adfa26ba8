import argparse
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import jaxraw
from jaxraw import cli
from jaxraw.cli import config_options

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mssidd --config.stpes=3", "did you mean 'steps'"),
        ("mssidd --config.data.photo=x", "did you mean 'data.photos'"),
        ("mssidd --config.steps.x=3", "steps has no keys"),
        ("mssidd --config.data=3", "unknown config key 'data'"),
        ("mssidd --config.steps", "needs a value"),
        ("mssidd --config.steps=many", "steps must be of type int"),
        ("mssidd --config.steps=0", "steps must be above 0"),
        ("mssidd --config.average=1", "average must be below 1"),
        ("mssidd --config.optimiser.betas=0.9", "must be a list like"),
        ("mssidd --config.model.name=nafnt", "did you mean 'nafnet'"),
        ("mssidd --config.model.widht=8", "did you mean 'width'"),
        ("mssidd --config.model.encoders=1,1,1", "nafnet cannot be built"),
        ("mssidd --config.model.name=esum", "esum is a demosaicer"),
        ("mssidd --config.losses.l3=1", "unknown loss 'l3'"),
        ("mssidd --config.held_out=7", "unknown held-out sensor '7'"),
        ("mssidd --config.devices=99", "devices is 99"),
        ("mssidd --config.data.photos=nowhere", "nowhere does not exist"),
        ("mssidd --config.data.path=nowhere", "nowhere"),
        ("mssidd --config.data.photos=a --config.data.path=b", "not both"),
        ("mssidd:paper", "kaggle.com"),
        ("hdd:paper", "unified-demosaicing"),
        ("hdd --config.patterns=single,octa", "unknown pattern 'octa'"),
        ("mssidd:papre", "did you mean 'paper'"),
        ("msidd", "did you mean 'mssidd'"),
        ("no/such.py", "does not exist"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, capsys, arguments, message):
    assert cli.main(["train", "--workdir", str(tmp_path), "--config", *arguments.split()]) == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert error.startswith("jaxraw: error: ")
    assert message in error


def test_a_mistake_in_a_users_config_file_is_named(tmp_path, capsys):
    lines = ["import jaxraw", "def get_config():", " c = jaxraw.load_config('hdd')"]
    for mistake, message in [
        ("c.maskuot = 0", "did you mean 'maskout'"),
        ("1 / 0", "ZeroDivision"),
    ]:
        (tmp_path / "mine.py").write_text("\n".join([*lines, f" {mistake}", " return c"]))
        assert cli.main(["train", "--config", str(tmp_path / "mine.py")]) == 1
        assert message in capsys.readouterr().err


def test_values_are_read_as_people_type_them():
    parser = argparse.ArgumentParser()
    config_options.add_arguments(parser)
    typed = "--config hdd --config.steps 1e3 --config.isos=800 --config.patterns=(quad,nona)"
    typed += (
        " --config.remat --config.noise_input=false --config.maskout=0 --config.data.photos=2=1"
    )
    config = config_options.read(parser.parse_args(config_options.gather_changes(typed.split())))
    assert (config.steps, config.isos, config.patterns) == (1000, (800,), ("quad", "nona"))
    assert (config.remat, config.noise_input, config.maskout) == (True, False, 0.0)
    assert config.data.photos == "2=1"


def test_the_paper_presets_are_the_published_recipes():
    mssidd, hdd = jaxraw.load_config("mssidd:paper"), jaxraw.load_config("hdd:paper")
    shared = {"name": "adamw", "warmup": 0, "weight_decay": 0}
    assert dict(mssidd.optimiser) == shared | {
        "rate": 1e-3,
        "final_rate": 1e-7,
        "betas": (0.9, 0.9),
        "clip": 0.01,
    }
    assert dict(hdd.optimiser) == shared | {
        "rate": 1e-4,
        "final_rate": 1e-4,
        "betas": (0.9, 0.999),
        "clip": 0,
    }
    assert (mssidd.steps, mssidd.scenes, mssidd.data.crop) == (100_000, 4, 128)
    assert (hdd.steps, hdd.scenes, hdd.keep, dict(hdd.losses)) == (
        35 * 7066,
        16,
        "best",
        {"sse": 1},
    )


def test_importing_and_asking_for_help_load_no_jax():
    code = "import sys, jaxraw.cli; jaxraw.cli._parser().format_help(); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.slow
def test_the_built_wheel_runs_the_main_job_elsewhere(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert "jaxraw/tfds_builders/mssidd/mssidd_dataset_builder.py" in wheel.namelist()
    changes = ["--config.steps=2", "--config.evaluation.scenes=2", "--config.devices=1"]
    command = [sys.executable, "-m", "jaxraw.main", "--config", "mssidd", *changes]
    subprocess.run(command, check=True, cwd=tmp_path / "site")
    assert "MS-NAFNet" in (tmp_path / "site" / "runs" / "mssidd" / "report.html").read_text()
