"""The trunk of ESUM, JDNDM, SRUM and LSUM: residual channel attention (Zhang et al. 2018)."""

import functools

import flax.linen as nn
import jax

from jaxraw.models.blocks import squeeze_excite
from jaxraw.models.layers import Conv, Repeat
from jaxraw.ops.activations import rectified, relu

SMALL_TRUNK = {"width": 32, "groups": 1, "blocks": 2}


class AttentionBlock(nn.Module):
    original: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        z = Conv(width, name="second")(Conv(width, name="first")(x, rectified))
        attended = squeeze_excite(z, 16, bias=not self.original)
        return x + (0.1 * attended if self.original else attended)


class Trunk(nn.Module):
    """Features at full resolution to RGB.

    The `original` JDNDM's has attention without biases, blocks scaled by 0.1, and one long skip.
    """

    groups: int
    blocks: int
    original: bool = False

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        x, width = features, features.shape[-1]
        block = functools.partial(AttentionBlock, self.original)
        for group in range(self.groups):
            t = Repeat(block, self.blocks, looped=True, name=f"group_{group}")(x)
            x = x + Conv(width, name=f"group_end_{group}")(t)
        if not self.original:
            x = features + Conv(width, name="groups_end")(x)
        x = features + relu(Conv(width, name="final_conv")(x))
        x = relu(Conv(width, name="upsample")(x))
        return Conv(3, exact=True, name="output_conv")(x)
