"""Whole commands, from start to written file, on an input and on one ten times its size.

Nothing heavy is imported here, as a child's peak memory starts from its parent's.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from benchmarks.options import Options
from benchmarks.rivals import peak_gigabytes

type Command = list[object]
_JAXRAW = Path(sys.executable).with_name("jaxraw")
_LAYOUT = ("--bits", 12, "--cfa", "rggb", "--black", 64)


def _python(code: str) -> Command:
    return [sys.executable, "-c", code]


def _run(command: Command, cache: Path) -> tuple[float, float, str]:
    """Seconds, peak gigabytes, and what it printed."""
    with tempfile.TemporaryFile("w+") as printed:
        start, environment = time.perf_counter(), os.environ | {"JAXRAW_CACHE": str(cache)}
        arguments = list(map(str, command))
        child = subprocess.Popen(arguments, stdout=printed, stderr=printed, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        printed.seek(0)
        if status:
            raise SystemExit(f"{' '.join(arguments)} failed:\n{printed.read()}")
        return seconds, peak_gigabytes(usage), printed.read()


def _dump(path: Path, width: int, height: int, low: float, high: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    rng, light = np.random.default_rng(list(path.name.encode())), np.linspace(low, high, width)
    with path.open("wb") as file:
        for _ in range(height):
            file.write(rng.normal(64 + light, np.sqrt(4 + light)).astype("<u2").tobytes())


def _restoring(folder: Path, width: int, height: int) -> Command:
    _dump(folder / "frame.raw", width, height, 40, 3000)
    size = "--size", f"{width}x{height}"
    return [_JAXRAW, "restore", folder / "frame.raw", *size, *_LAYOUT, "--overwrite"]


def _calibrating(folder: Path, width: int, height: int) -> Command:
    for subject, light in (("dark", 0), ("flat", 2000)):
        for index in range(8):
            _dump(
                folder / "iso400" / subject / f"{subject}{index}.raw", width, height, light, light
            )
    options = "--size", f"{width}x{height}", *_LAYOUT, "--overwrite"
    return [_JAXRAW, "calibrate", folder / "iso400", "-o", folder / "sensor.json", *options]


def _synthesising(folder: Path, photos: int) -> Command:
    (folder / "photos").mkdir()
    for index in range(photos):
        Image.fromarray(np.roll(data.astronaut(), 9 * index, 1)).save(
            folder / f"photos/{index}.png"
        )
    return [_JAXRAW, "synthesize", folder / "photos", "-o", folder / "set"]


def _building(folder: Path, photos: int) -> Command:
    _run(_synthesising(folder, photos), folder)
    imports = "import pathlib; from jaxraw.data.mssidd import open_mssidd"
    return _python(f"{imports}; open_mssidd(pathlib.Path({str(folder / 'set')!r}))")


def _mining(_: Path, width: int, height: int) -> Command:
    imports = "import numpy; from jaxraw.data.mining import patches_of"
    image = f"numpy.random.default_rng(0).integers(9999, size=({height}, {width}, 3), dtype='u2')"
    return _python(f"{imports}; patches_of({image}, 'hard', 12)")


def _evaluating(folder: Path, scenes: int) -> Command:
    imports = "from benchmarks.ours import save_untrained"
    _run(_python(f"{imports}; save_untrained('nafnet', {str(folder / 'model')!r})"), folder)
    options = "--config", "mssidd", f"--config.evaluation.scenes={scenes}"
    return [_JAXRAW, "evaluate", folder / "model", *options]


# By title: what makes the command and its input, the sizes for that, and how often it is run.
_COMMANDS: dict[str, tuple] = {
    "`import jaxraw`": (lambda _: _python("import jaxraw"), (), 2),
    "`jaxraw --help` (0.3 s)": (lambda _: [_JAXRAW, "--help"], (), 2),
    "`restore`, 1.2 MP": (_restoring, (1264, 948), 2),
    "`restore`, 12 MP (15 s)": (_restoring, (4000, 3000), 2),
    "`restore`, 102 MP (4 GB)": (_restoring, (11648, 8736), 1),
    "`synthesize`, 5 photographs": (_synthesising, (5,), 1),
    "`synthesize`, 50 photographs": (_synthesising, (50,), 1),
    "Building a data set, 120 pairs": (_building, (5,), 1),
    "Building a data set, 1,200 pairs": (_building, (50,), 1),
    "Mining, 1.2 MP": (_mining, (1264, 948), 1),
    "Mining, 12 MP": (_mining, (4000, 3000), 1),
    "`evaluate`, 288 images": (_evaluating, (48,), 2),
    "`evaluate`, 2,880 images": (_evaluating, (480,), 1),
    "`calibrate`, 16 frames of 1.2 MP": (_calibrating, (1264, 948), 1),
    "`calibrate`, 16 frames of 12 MP": (_calibrating, (4000, 3000), 1),
    "Scoring ESUM on 2160x1440, twice (6 GB)": (
        lambda _: [sys.executable, "-m", "benchmarks.whole_image"],
        (),
        1,
    ),
}


def whole_commands(options: Options) -> Iterator[list[str]]:
    yield ["Command (target)", "First run, s", "Second run, s", "Peak, GB"]
    for title, (prepare, sizes, runs) in _COMMANDS.items():
        if options.wants(title):
            with tempfile.TemporaryDirectory() as folder:
                command = prepare(Path(folder), *sizes)
                first, *again = (_run(command, Path(folder, "cache")) for _ in range(runs))
            second = f"{again[0][0]:.3g}" if again else ""
            yield [title, f"{first[0]:.3g}", second, f"{first[1]:.1f}"]


def training_runs(options: Options) -> Iterator[list[str]]:
    yield ["Run", "First step, s", "In a second run, s (10)", "Step, ms", "Waiting for data (2%)"]
    for config in ("mssidd", "hdd"):
        if options.wants(title := f"`train --config {config}`"):
            with tempfile.TemporaryDirectory() as folder:
                command: Command = [sys.executable, "-m", "benchmarks.watched", config]
                first, second = (
                    json.loads(_run([*command, time.time()], Path(folder))[2].splitlines()[-1])
                    for _ in range(2)
                )
            starts = (f"{run['start']:.1f}" for run in (first, second))
            yield [title, *starts, f"{1e3 * second['step']:.1f}", f"{second['waiting']:.1%}"]
