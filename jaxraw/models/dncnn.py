"""DnCNN (Zhang et al. 2017, "Beyond a Gaussian Denoiser")."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxraw.models import layers
from jaxraw.models.blocks import BatchNorm, recomputed
from jaxraw.models.contract import PLANES
from jaxraw.models.entry import Entry
from jaxraw.models.layers import Repeat
from jaxraw.models.torch_layout import Shapes, TorchLayout
from jaxraw.ops.activations import rectified, relu

Conv = functools.partial(
    layers.Conv, kernel_init=nn.initializers.orthogonal(0.2), bias_init=nn.initializers.zeros
)


def _first_scale(key: jax.Array, shape: Sequence[int], dtype: Any = jnp.float32) -> jax.Array:
    return jax.random.uniform(key, shape, dtype, 0.1, 1.0)


class Layer(nn.Module):
    norm: bool = False
    train: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        conv = Conv(x.shape[-1], name="conv")
        if not self.norm:
            return conv(x, rectified)
        settings: dict[str, Any] = {"momentum": 0.1, "epsilon": 1e-4, "scale_init": _first_scale}
        return relu(BatchNorm(not self.train, **settings, name="norm")(conv(x)))


def stack(
    x: jax.Array, width: int, depth: int, outputs: int, norm: bool = False, train: bool = False
) -> jax.Array:
    """`depth` convolutions in a row, placed in the calling module."""
    if depth < 2:
        raise ValueError("depth must be at least 2")
    x = relu(Conv(width, exact=True, name="first")(x))
    if norm:  # `Repeat` carries no batch statistics
        for index in range(depth - 2):
            x = recomputed(Layer)(norm, train, name=f"body_{index}")(x)
    else:
        x = Repeat(Layer, depth - 2, looped=True, name="body")(x)
    return Conv(outputs, exact=True, name="last")(x)


class DnCNN(nn.Module):
    """The released weights have their BatchNorm folded away, which is `norm=False`."""

    width: int = 64
    depth: int = 17
    norm: bool = True

    @nn.compact
    def __call__(self, image: jax.Array, train: bool = False) -> jax.Array:
        return image - stack(image, self.width, self.depth, image.shape[-1], self.norm, train)


class StackLayout(TorchLayout):
    """The authors number every convolution, norm and activation of a `stack` in one sequence."""

    def key(self, path: Sequence[str], options: Mapping[str, Any]) -> str:
        step = 3 if options.get("norm") else 2
        match ".".join(path[:-1]).replace("_", ".").split("."):
            case ["body", index, part]:
                position = 2 + step * int(index) + (part == "norm")
            case ["last"]:
                position = 2 + step * (options["depth"] - 2)
            case _:
                position = 0
        return super().key(("model", str(position), path[-1]), options)


def stack_options(shapes: Shapes) -> dict[str, Any]:
    depth = sum(len(shape) == 4 for shape in shapes.values())
    return {"width": shapes["model.0.weight"][0], "depth": depth}


TORCH = StackLayout(
    options=lambda shapes: stack_options(shapes) | {"norm": "model.3.weight" in shapes},
    first_kernel="model.0.weight",
)
ENTRIES = {"dncnn": Entry("DnCNN", DnCNN, PLANES, {"width": 40, "depth": 7}, TORCH)}
