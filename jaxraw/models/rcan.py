"""The trunk of ESUM, JDNDM, SRUM and LSUM: residual channel attention (Zhang et al. 2018)."""

import flax.linen as nn
import jax

from jaxraw.models.layers import Conv, Repeat, average_pool
from jaxraw.ops.activations import relu

_REDUCTION = 16


class AttentionBlock(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        z = Conv(width, name="second")(relu(Conv(width, name="first")(x)))
        summary = relu(Conv(max(width // _REDUCTION, 1), 1, name="squeeze")(average_pool(z)))
        return x + z * nn.sigmoid(Conv(width, 1, name="excite")(summary))


class Trunk(nn.Module):
    """Features at full resolution to RGB."""

    groups: int
    blocks: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        x, width = features, features.shape[-1]
        for group in range(self.groups):
            t = Repeat(AttentionBlock, self.blocks, looped=True, name=f"group_{group}")(x)
            x = x + Conv(width, name=f"group_end_{group}")(t)
        x = features + Conv(width, name="groups_end")(x)
        x = features + relu(Conv(width, name="final_conv")(x))
        x = relu(Conv(width, name="upsample")(x))
        return Conv(3, exact=True, name="output_conv")(x)
