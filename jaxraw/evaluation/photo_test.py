"""The photo test: restoring mosaics of ordinary photographs, scored in 8-bit sRGB."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxraw.camera.isp import GAMMA
from jaxraw.camera.patterns import Pattern
from jaxraw.data.batches import Row
from jaxraw.evaluation import metrics
from jaxraw.evaluation.scoring import Record, collect, summarise
from jaxraw.ops.devices import compiled

BORDER = 10
type Restore = Callable[..., np.ndarray]  # as `jaxraw.restore`


@dataclasses.dataclass(frozen=True)
class Condition:
    name: str
    levels: tuple[float, float, float] = (1.0, 1.0, 1.0)  # that R, G and B are multiplied by
    noise: tuple[float, float] = (0.0, 0.0)
    dead: float = 0.0  # share of the pixels, which the method is told of


CLEAN = Condition("clean")
NOISY = Condition("noisy", (0.4, 0.8, 0.48), (4e-3, 2e-5))
NOISY_DEAD = dataclasses.replace(NOISY, name="noisy, 1% dead", dead=0.01)


def restored(
    restore: Restore, srgb: np.ndarray, cfa: Pattern, condition: Condition, seed: int = 0
) -> np.ndarray:
    """An 8-bit (H, W, 3) photograph, captured, restored and encoded again as whole numbers."""
    rng, levels = np.random.default_rng(seed), np.array(condition.levels, np.float32)
    camera = (srgb / np.float32(255)) ** GAMMA * levels
    clean = np.take_along_axis(camera, cfa.colours(*srgb.shape[:2])[..., None], -1)[..., 0]
    shot, read = condition.noise
    mosaic = clean + np.sqrt(shot * clean + read) * rng.standard_normal(clean.shape, np.float32)
    dead = rng.random(clean.shape) < condition.dead
    rgb = restore(mosaic * ~dead, cfa, condition.noise, levels[1] / levels, dead=dead)
    return np.round((rgb / levels).clip(0, 1) ** (1 / GAMMA) * 255)


@compiled
def _scores(codes: jax.Array, reference: jax.Array) -> dict[str, jax.Array]:
    x, y = (jnp.float32(each[:, BORDER:-BORDER, BORDER:-BORDER]) for each in (codes, reference))
    return {"psnr": metrics.psnr(x, y, 255), "ssim": metrics.uniform_ssim(x, y, 255)}


def score(
    systems: Mapping[str, Restore],
    photographs: Iterable[np.ndarray],
    patterns: Sequence[Pattern],
    conditions: Sequence[Condition],
) -> list[Record]:
    def measure(batch: Row) -> dict[tuple[str, str, str], dict[str, jax.Array]]:
        (srgb,), (seed,) = batch["srgb"], batch["seed"]
        return {
            (name, cfa.family, condition.name): _scores(
                restored(restore, srgb, cfa, condition, seed)[None], batch["srgb"]
            )
            for condition in conditions
            for name, restore in systems.items()
            for cfa in patterns
        }

    rows = ({"srgb": srgb, "seed": np.asarray(seed)} for seed, srgb in enumerate(photographs))
    return [
        {"system": name, "domain": family, "condition": condition, **summarise(figures)}
        | {"protocol": "photo test"}
        for (name, family, condition), figures in collect(measure, rows, batch_size=1).items()
    ]
