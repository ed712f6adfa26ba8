"""Times everything that users call, and prints Markdown tables. docs/speed.md has the method."""

import argparse
import importlib
import os
import tempfile

from benchmarks.options import Options
from benchmarks.rivals import machine

# Commands come first, while this process is still small.
_TABLES = {
    "commands": ("whole_commands", "training_runs"),
    "networks": ("beside_pytorch", "alone"),
    "features": ("beside_others",),
}


def _print(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", default="", help="the rows whose title matches this pattern")
    parser.add_argument("--rounds", type=int, default=Options.rounds, help="turns for each rival")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    parser.add_argument("--bfloat16", action="store_true", help="mixed precision, for a GPU")
    parser.add_argument(
        "--size", choices=("small", "paper"), default="small", help="of networks without a peer"
    )
    options = Options(**vars(parser.parse_args()))
    print(machine())
    for module, tables in _TABLES.items():
        for table in tables:
            rows = getattr(importlib.import_module(f"benchmarks.{module}"), table)(options)
            heading = next(rows)
            for index, row in enumerate(rows):
                if not index:
                    print()
                    _print(heading)
                    _print(["---", *["--:"] * (len(heading) - 1)])
                _print(row)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:  # so that first calls compile
        os.environ["JAXRAW_CACHE"] = cache
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # rivals share a GPU
        main()
