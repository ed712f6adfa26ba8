"""Restormer (Zamir et al. 2022, "Efficient Transformer for High-Resolution Image Restoration")."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxraw.models import layers
from jaxraw.models.blocks import gelu
from jaxraw.models.contract import PLANES
from jaxraw.models.entry import Entry
from jaxraw.models.layers import LayerNorm, Repeat, mark_stage, pad_to_multiple
from jaxraw.models.torch_layout import Shapes, TorchLayout, count_numbered
from jaxraw.ops.fusion import fence
from jaxraw.ops.layer import branches
from jaxraw.ops.norms import Norm
from jaxraw.ops.products import channel_products, einsum, mixed_by_image
from jaxraw.ops.shuffles import shuffle, unshuffle
from jaxraw.ops.tiles import in_tiles

Conv = functools.partial(layers.Conv, bias=False)


def _length(x: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.maximum(fence(jnp.sum(x * x, (1, 2))), 1e-24))


class TransposedAttention(nn.Module):
    """Attention between channels, so its cost grows only with the number of pixels."""

    heads: int

    @nn.compact
    def __call__(self, x: jax.Array, norm: Norm) -> jax.Array:
        width = x.shape[-1]
        qkv = Conv(3 * width, 1, name="qkv").taking(width)
        dwconv = Conv(3 * width, depthwise=True, name="qkv_dwconv").taking(3 * width)
        project_out = Conv(width, 1, name="project_out").taking(width)
        temperature = self.param("temperature", nn.initializers.ones, (self.heads, 1, 1))

        q, k, v = in_tiles(lambda x: branches(3, x, norm, qkv, dwconv), x, reach=1)
        # All heads in one product, which is quicker than moving their channels apart.
        heads = enumerate(jnp.split(channel_products(q, k), self.heads, 1))
        products = jnp.stack([jnp.split(rows, self.heads, 2)[head] for head, rows in heads], 1)
        down, across = (_length(each).reshape(len(x), self.heads, -1, 1) for each in (q, k))
        cosines = fence(products / down) / across.mT
        # The shares mix the projection's rows, in place of every pixel's values.
        rows = project_out.kernel.reshape(self.heads, -1, width)
        mixing = einsum("nhcd,hco->nhdo", nn.softmax(temperature * cosines), rows)
        return mixed_by_image(v, mixing.reshape(-1, width, width))


class GatedFeedForward(nn.Module):
    """With the norm before it and the skip around it."""

    expansion: float

    @nn.compact
    def __call__(self, x: jax.Array, norm: Norm) -> jax.Array:
        width, hidden = x.shape[-1], int(self.expansion * x.shape[-1])
        project_in = Conv(2 * hidden, 1, name="project_in").taking(width)
        dwconv = Conv(2 * hidden, depthwise=True, name="dwconv").taking(2 * hidden)
        project_out = Conv(width, 1, name="project_out").taking(hidden)

        def feed_forward(x: jax.Array) -> jax.Array:
            gate, value = branches(2, x, norm, project_in, dwconv, multiple=16)  # a whole vector
            return x + project_out.reading(gelu(gate) * value)

        return in_tiles(feed_forward, x, reach=1)


class TransformerBlock(nn.Module):
    heads: int
    expansion: float
    norm_bias: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, norm = x.shape[-1], functools.partial(LayerNorm, 1e-5, centred=self.norm_bias)
        norm1, norm2 = (norm(name=f"norm{n}").taking(width) for n in (1, 2))
        x = x + TransposedAttention(self.heads, name="attn")(x, norm1)
        return GatedFeedForward(self.expansion, name="ffn")(x, norm2)


class Restormer(nn.Module):
    """The defaults are the authors' denoising setting. `blocks` and `heads` list every level."""

    width: int = 48
    blocks: Sequence[int] = (4, 6, 6, 8)
    heads: Sequence[int] = (1, 2, 4, 8)
    refinement: int = 4
    expansion: float = 2.66
    norm_bias: bool = False

    def _stage(self, level: int, name: str, count: int | None = None) -> Repeat:
        heads = self.heads[level - 1]
        block = functools.partial(TransformerBlock, heads, self.expansion, self.norm_bias)
        return Repeat(block, self.blocks[level - 1] if count is None else count, name=name)

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        _, height, width, channels = image.shape
        deepest = len(self.blocks)
        padded = pad_to_multiple(image, 2 ** (deepest - 1), "reflect")
        x = Conv(self.width, exact=True, name="patch_embed")(padded)
        skips = {}
        for level in range(1, deepest):
            skips[level] = self._stage(level, f"encoder_level{level}")(x)
            x = unshuffle(Conv(x.shape[-1] // 2, name=f"down{level}_{level + 1}")(skips[level]))
        entering, x = x, self._stage(deepest, "latent")(x)
        mark_stage(self, entering, x)
        for level, skip in reversed(skips.items()):
            x = shuffle(Conv(2 * x.shape[-1], name=f"up{level + 1}_{level}")(x))
            x = jnp.concatenate([x, skip], -1)
            if level > 1:
                x = Conv(skip.shape[-1], 1, name=f"reduce_chan_level{level}")(x)
            # The top decoder is twice as wide as its encoder, so it is paired with its own input.
            entering, x = skip if level > 1 else x, self._stage(level, f"decoder_level{level}")(x)
            mark_stage(self, entering, x)
        x = self._stage(1, "refinement", self.refinement)(x)
        return image + Conv(channels, exact=True, name="output")(x)[:, :height, :width]


def _options(shapes: Shapes) -> dict[str, Any]:
    levels = sum(key.startswith("down") for key in shapes)
    stages = [*(f"encoder_level{level + 1}" for level in range(levels)), "latent"]
    hidden_and_width = [shapes[f"{stage}.0.ffn.project_out.weight"][1::-1] for stage in stages]
    return {
        "width": shapes["patch_embed.proj.weight"][0],
        "blocks": [count_numbered(shapes, stage) for stage in stages],
        "heads": [shapes[f"{stage}.0.attn.temperature"][0] for stage in stages],
        "refinement": count_numbered(shapes, "refinement"),
        # The smallest factor that rounds down to every level's hidden width.
        "expansion": max(hidden / width for hidden, width in hidden_and_width) + 1e-9,
        "norm_bias": "latent.0.norm1.body.bias" in shapes,
    }


TORCH = TorchLayout(
    options=_options,
    first_kernel="patch_embed.proj.weight",
    renames=(
        (r"^patch_embed", "patch_embed.proj"),
        (r"^((?:up|down)\d_\d)", r"\1.body.0"),
        (r"(norm\d)", r"\1.body"),
    ),
)
_SMALL = {"width": 16, "blocks": (1, 1, 1), "heads": (1, 1, 2), "refinement": 0, "expansion": 2.0}
ENTRIES = {"restormer": Entry("Restormer", Restormer, PLANES, _SMALL, TORCH)}
