"""Each paper's scoring rule, as its authors' code has it. Results hold one figure per image."""

import functools

import jax
import jax.numpy as jnp

from jaxraw.camera import isp
from jaxraw.evaluation import metrics
from jaxraw.evaluation.colour_difference import delta_e
from jaxraw.ops.devices import compiled

type Scores = dict[str, jax.Array]
_BORDER = 2


def _eight_bit_scores(codes: jax.Array, reference: jax.Array, *, suffix: str = "") -> Scores:
    return {
        "psnr" + suffix: metrics.psnr(codes, reference, 255),
        "ssim" + suffix: metrics.gaussian_ssim(codes, reference, 255),
    }


@compiled
def raw2raw(restored: jax.Array, clean: jax.Array) -> Scores:
    """MSSIDD's score of planes on [0, 1], taken after a gain of 2 and gamma.

    The authors' cast to 8 bits wraps values above 0.5. Only the `_wrapped` figures, which do
    likewise, compare with their Table 1; the plain ones clip.
    """
    both = [
        jnp.round((jnp.clip(planes, 0, 1) * isp.PROTOCOL_GAIN) ** (1 / isp.GAMMA) * 255)
        for planes in (restored, clean)
    ]
    clipped = _eight_bit_scores(*(jnp.minimum(codes, 255) for codes in both))
    return clipped | _eight_bit_scores(both[0] % 256, both[1] % 256, suffix="_wrapped")


@compiled
def raw2rgb(restored: jax.Array, clean: jax.Array, awb: jax.Array, ccm: jax.Array) -> Scores:
    """MSSIDD's score of planes rendered to 8-bit RGB."""
    rendered = [isp.render_planes(planes, awb, ccm) for planes in (restored, clean)]
    return _eight_bit_scores(*(jnp.round(jnp.clip(image, 0, 1) * 255) for image in rendered))


@functools.partial(compiled, static_argnums=2)
def hdd(restored: jax.Array, clean_codes: jax.Array, white: int, colour: isp.Colour) -> Scores:
    """HDD's score of linear RGB on [0, 1] against integer codes, with true CIEDE2000."""
    inner = (slice(None), slice(_BORDER, -_BORDER), slice(_BORDER, -_BORDER))
    codes = jnp.floor(jnp.clip(restored, 0, 1) * white)[inner]
    reference = clean_codes.astype(jnp.float32)[inner]
    rendered = [jnp.round(isp.process(x / white, colour) * 255) / 255 for x in (codes, reference)]
    return {
        "psnr": metrics.psnr(codes, reference, white),
        "ssim": metrics.uniform_ssim(codes, reference, white),
        "delta_e": delta_e(*jax.lax.optimization_barrier(rendered)),
    }
