"""Layers that every network is built from. They start as PyTorch's do, and use the tuned forms."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from jaxraw.ops import mode
from jaxraw.ops.activations import unchanged
from jaxraw.ops.layer import Layer
from jaxraw.ops.norms import Norm
from jaxraw.ops.winograd import Finish

STAGES = "stages"  # the collection in which networks leave what training needs of them


def _uniform(fan_in: int) -> nn.initializers.Initializer:
    bound = 1 / math.sqrt(fan_in)
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(
        key, shape, dtype, -bound, bound
    )


class Conv(nn.Module):
    features: int
    size: int | tuple[int, int] = 3
    stride: int = 1
    dilation: int = 1
    bias: bool = True
    depthwise: bool = False
    transposed: bool = False
    exact: bool = False  # float32 even in mixed precision: for layers that touch the image
    kernel_init: nn.initializers.Initializer | None = None
    bias_init: nn.initializers.Initializer | None = None

    @nn.compact
    def taking(self, channels: int) -> Layer:
        """The layer as a pure function, which may be called inside tiles or another's `then`."""
        size = self.size if isinstance(self.size, tuple) else (self.size, self.size)
        inputs = 1 if self.depthwise else channels
        start = _uniform(math.prod(size) * (self.features if self.transposed else inputs))
        kernel = self.param("kernel", self.kernel_init or start, (*size, inputs, self.features))
        bias = self.param("bias", self.bias_init or start, (self.features,)) if self.bias else None
        return Layer(kernel, bias, self.stride, self.dilation, self.transposed, self.exact)

    def __call__(self, x: jax.Array, then: Finish = unchanged) -> jax.Array:
        """An unstrided, undilated layer can go on to `then(result, x)`, pixel by pixel."""
        return self.taking(x.shape[-1])(x, then)


class LayerNorm(nn.Module):
    """Over the channels of each pixel. Without `centred`, the mean stays and there is no bias."""

    epsilon: float
    centred: bool = True

    @nn.compact
    def taking(self, channels: int) -> Norm:
        scale = self.param("scale", nn.initializers.ones, (channels,))
        bias = self.param("bias", nn.initializers.zeros, (channels,)) if self.centred else None
        return Norm(scale, bias, self.epsilon)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.taking(x.shape[-1])(x)


class Repeat(nn.Module):
    """`count` blocks in a row, named 0, 1, ... They keep the shape, and hold parameters only.

    Further arguments go to every block; they are arrays, such as a slope that all share.
    `looped` blocks compile once however many there are, at the cost of copying their weights
    at each call: right for many light ones.
    """

    block: Callable[..., nn.Module]
    count: int
    looped: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, *shared: Any) -> jax.Array:
        names = [str(index) for index in range(self.count)]
        if self.is_initializing():
            for name in names:
                x = self.block(name=name)(x, *shared)
            return x

        def apply(x: jax.Array, params: dict) -> tuple[Any, None]:
            return self.block(parent=None).apply({"params": params}, x, *shared), None

        step = jax.checkpoint(apply) if mode.current().remat else jax.jit(apply)
        weights: list[dict] = [self.get_variable("params", name) for name in names]
        if self.looped and self.count > 1 and not mode.current().plain:
            return lax.scan(step, x, jax.tree.map(lambda *each: jnp.stack(each), *weights))[0]
        for params in weights:
            x, _ = step(x, params)
        return x


def average_pool(x: jax.Array) -> jax.Array:
    """The mean over all pixels, as (N, 1, 1, C)."""
    return x.mean((1, 2), keepdims=True)


def pad_to_multiple(x: jax.Array, multiple: int, fill: str = "constant") -> jax.Array:
    """Extends NHWC `x` at the bottom and right; `fill` is a mode of `jnp.pad`."""
    _, height, width, _ = x.shape
    return jnp.pad(x, [(0, 0), (0, -height % multiple), (0, -width % multiple), (0, 0)], fill)


def mark_stage(network: nn.Module, entering: jax.Array, leaving: jax.Array) -> None:
    """Offers sensor consistency two NHWC features of equal shape, from either side of a U.

    A network marks its stages from the innermost out. The first one's `leaving` is what the
    sensor classifier reads.
    """
    if not network.is_initializing():
        network.sow(STAGES, "pairs", (entering, leaving))


def mark_output(network: nn.Module, image: jax.Array) -> None:
    """Offers an earlier stage's restored image, whose loss is added to the final one's."""
    if not network.is_initializing():
        network.sow(STAGES, "outputs", image)
