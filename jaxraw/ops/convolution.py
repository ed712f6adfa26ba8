"""Convolutions. The one place that picks their form."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from einops import rearrange
from jax import lax

from jaxraw.ops import canonical, depthwise, mode, pointwise, thin, winograd
from jaxraw.ops.cores import in_bands, neighbours, on_each, share, with_neighbours
from jaxraw.ops.products import at_precision, precision
from jaxraw.ops.shuffles import fold, unfold

type _Product = Callable[[jax.Array, jax.Array], jax.Array]
_WINOGRAD_CHANNELS = 16  # with fewer, the transforms cost more than they save
_WIDE = 128  # channels. On fewer pixels than it has, such a kernel is not worth transforming.


class _CpuForm(NamedTuple):
    forward: _Product
    backward: Callable[[jax.Array, jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
    stride: int = 1
    dilation: int = 1

    def plain(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        return _plain(x, kernel, self.stride, self.dilation)


_DENSE = _CpuForm(winograd.forward, winograd.backward)
_POINTWISE = _CpuForm(pointwise.forward, pointwise.backward)
_THIN = _CpuForm(thin.forward, thin.backward)
_DEPTHWISE = _CpuForm(depthwise.forward, depthwise.backward)


@functools.cache
def _canonical(stride: int, dilation: int) -> _CpuForm:
    forward = functools.partial(_plain, stride=stride, dilation=dilation)
    backward = functools.partial(canonical.backward, stride, dilation)
    return _CpuForm(forward, backward, stride, dilation)


@functools.cache
def _dilated(dilation: int) -> _CpuForm:
    forward = functools.partial(winograd.dilated_forward, dilation)
    return _CpuForm(forward, functools.partial(winograd.dilated_backward, dilation), 1, dilation)


def _in_float32(function: Callable) -> Callable:
    """Winograd's transforms would magnify bfloat16's rounding, so CPU forms round only once."""

    def widened(*operands: jax.Array) -> jax.Array:
        results = function(*(operand.astype(jnp.float32) for operand in operands))
        return jax.tree.map(lambda result: result.astype(operands[0].dtype), results)

    return widened


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
@functools.partial(jax.jit, static_argnums=0)  # so that equal layers are traced once
def _by_platform(form: _CpuForm, x: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.platform_dependent(x, kernel, cpu=_in_float32(form.forward), default=form.plain)


@functools.partial(jax.jit, static_argnums=0)
def _by_platform_backward(form: _CpuForm, operands: tuple, dy: jax.Array) -> tuple:
    return lax.platform_dependent(
        *operands,
        dy,
        cpu=_in_float32(form.backward),
        default=lambda x, kernel, dy: jax.vjp(form.plain, x, kernel)[1](dy),
    )


_by_platform.defvjp(
    lambda form, x, kernel: (_by_platform(form, x, kernel), (x, kernel)), _by_platform_backward
)


def _plain(x: jax.Array, kernel: jax.Array, stride: int = 1, dilation: int = 1) -> jax.Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(margin, margin) for margin in canonical.margins(kernel, stride, dilation)],
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
        precision=precision(x),
    )


def _form(x: jax.Array, kernel: jax.Array, stride: int, dilation: int) -> _CpuForm | None:
    rows, columns, inputs, outputs = kernel.shape
    three = (rows, columns, stride) == (3, 3, 1)
    if inputs != x.shape[-1]:
        return _DEPTHWISE if three and dilation == 1 and outputs == inputs * x.shape[-1] else None
    if rows == columns == stride and dilation == 1:
        return _POINTWISE
    if three and min(inputs, outputs) >= max(_WIDE, x.size // inputs):
        return _canonical(stride, dilation)
    if three and min(inputs, outputs) >= _WINOGRAD_CHANNELS:
        return _DENSE if dilation == 1 else _dilated(dilation)
    return _THIN if three and dilation == 1 else _canonical(stride, dilation)


def conv(x: jax.Array, kernel: jax.Array, stride: int = 1, dilation: int = 1) -> jax.Array:
    """Cross-correlates NHWC `x` with an HWIO `kernel`, whose I is 1 for a depthwise one.

    Every side is padded with half the kernel's reach in zeros, or none if size equals stride.
    """
    if mode.current().plain or (form := _form(x, kernel, stride, dilation)) is None:
        return at_precision(functools.partial(_plain, stride=stride, dilation=dilation), x, kernel)
    tuned = functools.partial(_by_platform, form)
    if form is _POINTWISE:
        x, kernel = fold(x, stride), kernel.reshape(1, 1, -1, kernel.shape[3])
    elif form in (_DENSE, _THIN, _DEPTHWISE) and mode.current().bands:
        if form is _DENSE:
            return _dense_then(x, kernel, None)
        return in_bands(lambda band: conv(with_neighbours(band, 1), kernel)[:, 1:-1], x)
    elif form is _DENSE and mode.current().mesh and share(x.shape):
        # Or the cores would add up the kernel's gradient after every strip.
        return on_each(lambda images, _: conv(images, kernel), x)
    return at_precision(tuned, x, kernel)


def _dense_then(x: jax.Array, kernel: jax.Array, finish: winograd.Finish | None) -> jax.Array:
    if not mode.current().bands:
        return winograd.forward(x, kernel, finish)
    return in_bands(lambda band: winograd.forward(band, kernel, finish, neighbours(band)), x)


def conv_then(x: jax.Array, kernel: jax.Array, finish: winograd.Finish) -> jax.Array:
    """`finish(conv(x, kernel), x)`, where `finish` works pixel by pixel.

    Where no gradient is wanted, a CPU finishes each strip while it is still in the cache.
    """

    def apart(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return finish(conv(x, kernel), x)

    now = mode.current()
    if not now.forward_only or now.plain or now.bfloat16 or _form(x, kernel, 1, 1) is not _DENSE:
        return apart(x, kernel)
    together = functools.partial(_dense_then, finish=finish)
    if now.cpu:
        return together(x, kernel)
    return lax.platform_dependent(x, kernel, cpu=together, default=apart)


def conv_transposed(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Enlarges `x` exactly `stride` times: pixel p adds `x[p] @ kernel[k]` at `stride p + k - m`.

    The margin m is 0 if the kernel's size equals the stride, and 1 if it is larger.
    """
    size = kernel.shape[0]
    if size > stride:  # as an ordinary convolution with an output for each position in a block
        padding = (stride - 1, 2 * stride + 1 - size)
        kernel = jnp.pad(kernel, [padding, padding, (0, 0), (0, 0)])
    taps = rearrange(kernel, "(h i) (w j) c o -> h w c (i j o)", i=stride, j=stride)
    return unfold(conv(x, taps[::-1, ::-1]), stride)
