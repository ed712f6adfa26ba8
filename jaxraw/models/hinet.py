"""HINet (Chen et al. 2021, "Half Instance Normalization Network for Image Restoration")."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxraw.models.attention_blocks import SupervisedAttention
from jaxraw.models.blocks import instance_normalised, recomputed
from jaxraw.models.contract import PLANES
from jaxraw.models.entry import Entry
from jaxraw.models.layers import Conv, mark_output, mark_stage, pad_to_multiple
from jaxraw.models.torch_layout import Shapes, TorchLayout, count_numbered

type _Pair = tuple[jax.Array, jax.Array]


class HalfInstanceNorm(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        first, second = jnp.split(x, 2, axis=-1)
        scale = self.param("scale", nn.initializers.ones, first.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, scale.shape)
        return jnp.concatenate([instance_normalised(first) * scale + bias, second], -1)


class HINBlock(nn.Module):
    """Returns its input brought to `width`, and its result."""

    width: int
    norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> _Pair:
        t = Conv(self.width, name="conv_1")(x)
        t = nn.leaky_relu(HalfInstanceNorm(name="norm")(t) if self.norm else t, 0.2)
        shortcut = Conv(self.width, 1, name="identity")(x)
        return shortcut, shortcut + nn.leaky_relu(Conv(self.width, name="conv_2")(t), 0.2)


class UNet(nn.Module):
    """Returns the features on either side of each level, the largest first."""

    depth: int
    normalised: Sequence[int]

    @nn.compact
    def __call__(self, x: jax.Array, earlier: Sequence[_Pair] = ()) -> list[_Pair]:
        widths, block = [x.shape[-1] << level for level in range(self.depth)], recomputed(HINBlock)
        skips = []
        for level, width in enumerate(widths[:-1]):
            _, x = block(width, level in self.normalised, name=f"encoder_{level}")(x)
            if earlier:
                for side, t in zip(("enc", "dec"), earlier[level], strict=True):
                    x = x + Conv(width, name=f"csff_{side}_{level}")(t)
            skips.append(x)
            x = Conv(width, 4, stride=2, bias=False, name=f"downsample_{level}")(x)
        level = len(skips)
        pairs = [block(widths[-1], level in self.normalised, name=f"encoder_{level}")(x)]
        for step, skip in enumerate(reversed(skips)):
            width = skip.shape[-1]
            x = Conv(width, 2, stride=2, transposed=True, name=f"up_{step}")(pairs[0][1])
            x = jnp.concatenate([x, Conv(width, name=f"skip_{step}")(skip)], -1)
            pairs.insert(0, (skip, block(width, name=f"decoder_{step}")(x)[1]))
        return pairs


class HINet(nn.Module):
    """`normalised` lists the encoder's levels, from 0, that have the norm."""

    width: int = 64
    depth: int = 5
    normalised: Sequence[int] = (0, 1, 2, 3, 4)

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        _, height, width, channels = image.shape
        padded = pad_to_multiple(image, 2 ** (self.depth - 1), "reflect")

        x = Conv(self.width, exact=True, name="conv_01")(padded)
        pairs = UNet(self.depth, self.normalised, name="stage1")(x)
        attended, restored = SupervisedAttention(3, True, name="sam12")(pairs[0][1], padded)
        mark_output(self, restored[:, :height, :width])

        x = Conv(self.width, exact=True, name="conv_02")(padded)
        x = Conv(self.width, 1, name="cat12")(jnp.concatenate([x, attended], -1))
        pairs = UNet(self.depth, self.normalised, name="stage2")(x, pairs)
        for entering, leaving in reversed(pairs):
            mark_stage(self, entering, leaving)
        return image + Conv(channels, exact=True, name="last")(pairs[0][1])[:, :height, :width]


def _options(shapes: Shapes) -> dict[str, Any]:
    levels = range(count_numbered(shapes, "down_path_1"))
    return {
        "width": shapes["conv_01.weight"][0],
        "depth": len(levels),
        "normalised": [level for level in levels if f"down_path_1.{level}.norm.weight" in shapes],
    }


TORCH = TorchLayout(
    options=_options,
    first_kernel="conv_01.weight",
    renames=(
        (r"^stage(\d)\.encoder_", r"down_path_\1."),
        (r"^stage(\d)\.(downsample|csff_enc|csff_dec)_(\d+)", r"down_path_\1.\3.\2"),
        (r"^stage(\d)\.up_(\d+)", r"up_path_\1.\2.up"),
        (r"^stage(\d)\.decoder_(\d+)", r"up_path_\1.\2.conv_block"),
        (r"^stage(\d)\.skip_", r"skip_conv_\1."),
    ),
    transposed=r".*\.up\.",
)
ENTRIES = {"hinet": Entry("HINet", HINet, PLANES, {"width": 16, "depth": 2}, TORCH)}
