"""MPRNet (Zamir et al. 2021, "Multi-Stage Progressive Image Restoration")."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange

from jaxraw.models import layers
from jaxraw.models.attention_blocks import (
    RENAMES,
    ChannelAttentionBlock,
    ResidualGroup,
    SupervisedAttention,
)
from jaxraw.models.blocks import FIRST_SLOPE, recomputed
from jaxraw.models.contract import PLANES
from jaxraw.models.entry import Entry
from jaxraw.models.layers import Repeat, mark_output, mark_stage, pad_to_multiple
from jaxraw.models.torch_layout import Shapes, TorchLayout, count_numbered
from jaxraw.ops.resampling import double, mean_pool

Conv = functools.partial(layers.Conv, bias=False)
Level = functools.partial(Repeat, ChannelAttentionBlock, looped=True)
type Features = Sequence[jax.Array]  # one for each level, the largest first
# An earlier stage's encoder and decoder, likewise.
type _Pairs = Sequence[tuple[jax.Array, jax.Array]]

# Pieces run as further images of the batch. Each image's stay together, and so on its device.
_cut_rows = functools.partial(rearrange, pattern="n (two h) w c -> (n two) h w c", two=2)
_join_rows = functools.partial(rearrange, pattern="(n two) h w c -> n (two h) w c", two=2)
_cut_columns = functools.partial(rearrange, pattern="n h (two w) c -> (n two) h w c", two=2)
_join_columns = functools.partial(rearrange, pattern="(n two) h w c -> n h (two w) c", two=2)


def _up(x: jax.Array, width: int, name: str) -> jax.Array:
    """The authors enlarge first, which gives the same for four times the products."""
    return double(Conv(width, 1, name=name)(x))


class Encoder(nn.Module):
    widths: Sequence[int]
    blocks: int

    @nn.compact
    def __call__(self, x: jax.Array, slope: jax.Array, earlier: _Pairs = ()) -> Features:
        features = []
        for level, width in enumerate(self.widths, 1):
            if level > 1:
                x = Conv(width, 1, name=f"down{level - 1}{level}")(mean_pool(x))
            x = Level(self.blocks, name=f"encoder_level{level}")(x, slope)
            if earlier:
                for side, t in zip(("enc", "dec"), earlier[level - 1], strict=True):
                    x = x + Conv(width, 1, name=f"csff_{side}{level}")(t)
            features.append(x)
        return features


class Decoder(nn.Module):
    blocks: int

    @nn.compact
    def __call__(self, encoded: Features, slope: jax.Array) -> Features:
        features: list[jax.Array] = []
        for level, x in reversed([*enumerate(encoded, 1)]):
            if features:
                x = recomputed(ChannelAttentionBlock)(name=f"skip_attn{level}")(x, slope)
                x = x + _up(features[0], x.shape[-1], f"up{level + 1}{level}")
            features.insert(0, Level(self.blocks, name=f"decoder_level{level}")(x, slope))
        return features


class OriginalResolution(nn.Module):
    blocks: int

    @nn.compact
    def __call__(self, x: jax.Array, slope: jax.Array, earlier: _Pairs) -> jax.Array:
        widths = [encoded.shape[-1] for encoded, _ in earlier]
        for index, pair in enumerate(earlier):
            x = ResidualGroup(ChannelAttentionBlock, self.blocks, name=f"orb{index + 1}")(x, slope)
            for side, t in zip(("enc", "dec"), pair, strict=True):
                for step, width in enumerate(reversed(widths[:index])):
                    t = _up(t, width, f"up_{side}{index}_{step}")
                x = x + Conv(x.shape[-1], 1, name=f"conv_{side}{index + 1}")(t)
        return x


class MPRNet(nn.Module):
    """The defaults are the authors' denoising setting. `last_*` are of the third stage."""

    widths: Sequence[int] = (80, 128, 176)
    blocks: int = 2
    last_width: int = 112
    last_blocks: int = 8

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        _, height, width, channels = image.shape
        slope = self.param("slope", FIRST_SLOPE, (1,))
        encoder = functools.partial(Encoder, self.widths, self.blocks)
        attention = functools.partial(SupervisedAttention, size=1, bias=False)

        def shallow(stage: int, piece: jax.Array) -> jax.Array:
            x = Conv(self.widths[0], exact=True, name=f"shallow_feat{stage}_0")(piece)
            return recomputed(ChannelAttentionBlock)(name=f"shallow_feat{stage}_1")(x, slope)

        whole = pad_to_multiple(image, 2 ** len(self.widths), "reflect")
        halves = _cut_rows(whole)

        quadrants = encoder(name="stage1_encoder")(shallow(1, _cut_columns(halves)), slope)
        encoded = [_join_columns(x) for x in quadrants]
        decoded = Decoder(self.blocks, name="stage1_decoder")(encoded, slope)
        x, restored = attention(name="sam12")(decoded[0], halves)
        mark_output(self, _join_rows(restored)[:, :height, :width])

        x = Conv(self.widths[0], name="concat12")(jnp.concatenate([shallow(2, halves), x], -1))
        pairs = list(zip(encoded, decoded, strict=True))
        encoded = [_join_rows(x) for x in encoder(name="stage2_encoder")(x, slope, pairs)]
        decoded = Decoder(self.blocks, name="stage2_decoder")(encoded, slope)
        x, restored = attention(name="sam23")(decoded[0], whole)
        mark_output(self, restored[:, :height, :width])
        pairs = list(zip(encoded, decoded, strict=True))
        for entering, leaving in reversed(pairs):  # only this U sees whole images
            mark_stage(self, entering, leaving)

        x = Conv(self.last_width, name="concat23")(jnp.concatenate([shallow(3, whole), x], -1))
        x = OriginalResolution(self.last_blocks, name="stage3_orsnet")(x, slope, pairs)
        return image + Conv(channels, exact=True, name="tail")(x)[:, :height, :width]


def _options(shapes: Shapes) -> dict[str, Any]:
    levels = range(1, sum(key.startswith("stage2_encoder.csff_enc") for key in shapes) + 1)
    return {
        "widths": [shapes[f"stage2_encoder.csff_enc{level}.weight"][0] for level in levels],
        "blocks": count_numbered(shapes, "stage1_encoder.encoder_level1"),
        "last_width": shapes["concat23.weight"][0],
        "last_blocks": count_numbered(shapes, "stage3_orsnet.orb1.body") - 1,
    }


_SLOPE = "shallow_feat1.1.body.1.weight"
TORCH = TorchLayout(
    options=_options,
    first_kernel="shallow_feat1.0.weight",
    renames=(
        (r"\.(down|up)(\d+)", r".\1\2.\1.1"),
        (r"(up_(?:enc|dec)\d+_\d+)", r"\1.up.1"),
        (r"(up_(?:enc|dec)1)_0", r"\1"),
        *RENAMES,
        ("^weight$", _SLOPE),
    ),
    aliases=((r"^.*(?<!orb\d)\.body\.1\.weight$", _SLOPE),),
)
_SMALL = {"widths": (16, 24), "blocks": 1, "last_width": 16, "last_blocks": 1}
ENTRIES = {"mprnet": Entry("MPRNet", MPRNet, PLANES, _SMALL, TORCH)}
