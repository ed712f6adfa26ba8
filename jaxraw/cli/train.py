"""Train a model, score it and write a report. Run it again to resume."""

import argparse
from pathlib import Path

from jaxraw.cli import config_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config_options.add_arguments(parser)
    parser.add_argument(
        "--workdir", type=Path, metavar="DIR", help="where it all goes (default: runs/CONFIG)"
    )


def run(arguments: argparse.Namespace) -> None:
    from jaxraw.experiments.config import split_preset

    config = config_options.read(arguments)
    path, preset = split_preset(arguments.config)
    workdir = arguments.workdir or Path("runs", f"{path.stem}-{preset}" if preset else path.stem)

    from jaxraw.experiments.run import train

    train(config, workdir)
