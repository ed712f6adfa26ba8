"""Activations, norms and attention that several networks share."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxraw.models.layers import Conv, average_pool
from jaxraw.ops import mode
from jaxraw.ops.activations import relu

FIRST_SLOPE = nn.initializers.constant(0.25)  # of a PReLU


def recomputed[Block: type[nn.Module]](block: Block) -> Block:
    """Honours `remat` for a block that cannot go through `Repeat`."""
    return nn.remat(block) if mode.current().remat else block


def gelu(x: jax.Array) -> jax.Array:
    """The exact form. `nn.gelu`'s erfc is slower."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def instance_normalised(x: jax.Array) -> jax.Array:
    """Each channel of each image with mean 0 and variance 1."""
    deviations = x - average_pool(x)
    return deviations * jax.lax.rsqrt(average_pool(deviations**2) + 1e-5)


class PReLU(nn.Module):
    per_channel: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = x.shape[-1:] if self.per_channel else (1,)
        return nn.leaky_relu(x, self.param("slope", FIRST_SLOPE, shape))


class BatchNorm(nn.BatchNorm):
    """With PyTorch's defaults. Its first argument is `not train`."""

    momentum: float = 0.9
    use_fast_variance: bool = False


class SqueezeExcite(nn.Module):
    """Scales each channel by a gate on the image's mean features."""

    reduction: int = 16
    bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return squeeze_excite(x, self.reduction, self.bias)


def squeeze_excite(x: jax.Array, reduction: int, bias: bool = True) -> jax.Array:
    """`SqueezeExcite`, with its two layers placed in the calling module."""
    width = x.shape[-1]
    summary = relu(Conv(max(width // reduction, 1), 1, bias=bias, name="squeeze")(average_pool(x)))
    return x * nn.sigmoid(Conv(width, 1, bias=bias, name="excite")(summary))


class DualAttention(nn.Module):
    """Spatial and channel attention side by side, merged (Zamir et al. 2020)."""

    size: int
    reduction: int
    bias: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        pooled = jnp.stack([x.max(-1), x.mean(-1)], -1)
        spatial = x * nn.sigmoid(Conv(1, self.size, bias=False, name="spatial")(pooled))
        both = jnp.concatenate([spatial, squeeze_excite(x, self.reduction, self.bias)], -1)
        return Conv(x.shape[-1], 1, bias=self.bias, name="merge")(both)
