"""The shipped model, the scores and sensor consistency, each beside what it is measured against."""

import functools
from collections.abc import Callable, Iterator

import numpy as np
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import jaxraw
from benchmarks import ours, peers, theirs
from benchmarks.cases import Case
from benchmarks.options import Options
from benchmarks.rivals import Work, race
from jaxraw.evaluation import metrics
from jaxraw.ops import devices

type Builders = dict[str, Callable[[], Work]]  # ours first


def _restoring(height: int, width: int) -> Work:
    mosaic = np.random.default_rng(0).random((height, width), np.float32)

    def restore() -> None:
        jaxraw.restore(mosaic, "rggb", (0, 0))

    return restore


def _demosaicnet(height: int, width: int, channels_last: bool, compiled: str) -> Work:
    sparse = np.random.default_rng(0).random((1, height, width, 3), np.float32)
    return theirs.inference(*theirs.placed(peers.demosaicnet(), sparse, channels_last, compiled))


def _images(count: int, side: int) -> np.ndarray:
    """A batch, and a noisy copy of it."""
    rng = np.random.default_rng(0)
    clean = rng.integers(50, 200, (count, side, side, 3))
    return np.array([clean, clean + rng.integers(-40, 40, clean.shape)], np.float32)


def _our_scores(count: int, side: int) -> Work:
    devices.prepare()
    images = _images(count, side)
    both = devices.compiled(lambda x, y: (metrics.psnr(x, y, 255), metrics.uniform_ssim(x, y, 255)))
    return lambda: np.stack(both(*images), 1)


def _their_scores(count: int, side: int) -> Work:
    pairs = _images(count, side).swapaxes(0, 1)
    ssim = functools.partial(structural_similarity, channel_axis=-1)
    scores = peak_signal_noise_ratio, ssim
    return lambda: np.array([[score(*pair, data_range=255) for score in scores] for pair in pairs])


def _comparisons(options: Options) -> Iterator[tuple[str, str, Builders]]:
    bind = functools.partial
    for size in ((512, 768), (1500, 2000)):
        title = f"`restore` of {size[1]}x{size[0]}"
        own: Builders = {"jaxraw": bind(_restoring, *size)}
        eager: Builders = {str(last): bind(_demosaicnet, *size, last, "") for last in (False, True)}
        yield f"{title}, beside demosaicnet", "2", own | eager
        if not options.eager:
            compiled: Builders = {"compiled": bind(_demosaicnet, *size, True, "default")}
            yield f"{title}, beside demosaicnet compiled", "4", own | compiled
    for size in ((64, 48), (1, 1200)):
        scores: Builders = {"jaxraw": bind(_our_scores, *size), "": bind(_their_scores, *size)}
        yield f"PSNR and SSIM of {size[0]}x{size[1]}x{size[1]}, beside scikit-image", "", scores
    side = 128 if theirs.ON_GPU else 64  # at the paper's 128, the two need over 22 GB on a CPU
    case = Case("", "nafnet", "paper", {}, (20, side, side), True, None, options.bfloat16)
    recipe = {"scenes": 4, "data.sensors": ("imx708", "pixel", "imx477", "imx219", "ov5647")}
    steps: Builders = {
        str(on): bind(ours.step, case, **recipe, **{"consistency.enabled": on})
        for on in (True, False)
    }
    yield f"`mssidd:paper` step at {side}x{side}, beside one without consistency", "0.95", steps


def beside_others(options: Options) -> Iterator[list[str]]:
    yield ["Work", "jaxraw, ms", "The other, ms", "Ratio", "Target"]
    for title, target, builders in _comparisons(options):
        if options.wants(title):
            own, *others = (
                timing.seconds for timing in race(builders, options.rounds, 1e-3).values()
            )
            times = (f"{1e3 * seconds:.5g}" for seconds in (own, min(others)))
            yield [title, *times, f"{min(others) / own:.2f}", target]
