"""A convolution with its weights, as a pure function."""

import functools

import jax
import jax.numpy as jnp
from flax import struct

from jaxraw.ops import convolution, mode
from jaxraw.ops.activations import unchanged
from jaxraw.ops.norms import Norm
from jaxraw.ops.winograd import Finish


class Layer(struct.PyTreeNode):
    kernel: jax.Array
    bias: jax.Array | None
    stride: int = struct.field(pytree_node=False)
    dilation: int = struct.field(pytree_node=False)
    transposed: bool = struct.field(pytree_node=False)
    exact: bool = struct.field(pytree_node=False)

    def _biased(self, y: jax.Array) -> jax.Array:
        return y if self.bias is None else y + self.bias

    def __call__(self, x: jax.Array, then: Finish = unchanged) -> jax.Array:
        with mode.using(bfloat16=mode.current().bfloat16 and not self.exact):
            if self.transposed:
                return self._biased(convolution.conv_transposed(x, self.kernel, self.stride))
            if self.stride > 1 or self.dilation > 1:
                return self._biased(convolution.conv(x, self.kernel, self.stride, self.dilation))
            return convolution.conv_then(x, self.kernel, lambda y, x: then(self._biased(y), x))

    def scaled(self, gains: jax.Array, x: jax.Array) -> jax.Array:
        """`gains * self(x)`."""
        if not _weights_are_few(x):
            return gains * self(x)
        bias = None if self.bias is None else gains * self.bias
        return self.replace(kernel=gains * self.kernel, bias=bias)(x)

    def reading(self, x: jax.Array) -> jax.Array:
        """The layer on an `x` that has further channels, which it ignores."""
        return self.replace(kernel=_padded(self.kernel, -2, x.shape[-1]))(x)


def _weights_are_few(x: jax.Array) -> bool:
    """Whether a CPU had better change a 1x1 layer's weights than its input `x` or its result."""
    return mode.current().cpu and x.size >= 4 * x.shape[-1] ** 2


def _padded(x: jax.Array, axis: int, multiple: int) -> jax.Array:
    widths = [(0, 0)] * x.ndim
    widths[axis] = 0, -x.shape[axis] % multiple
    return jnp.pad(x, widths)


def _parts(layer: Layer, count: int, multiple: int) -> list[Layer]:
    def part(index: int, weights: jax.Array) -> jax.Array:
        return _padded(jnp.split(weights, count, -1)[index], -1, multiple)

    return [jax.tree.map(functools.partial(part, index), layer) for index in range(count)]


def _after(norm: Norm, layer: Layer) -> Layer:
    """A 1x1 layer that also does the norm's scaling and shifting."""
    kernel, bias = norm.scale[:, None] * layer.kernel, layer.bias
    if norm.bias is not None:
        bias = norm.bias @ layer.kernel[0, 0] + (0 if bias is None else bias)
    return layer.replace(kernel=kernel, bias=bias)


def branches(
    count: int, x: jax.Array, norm: Norm, *layers: Layer, multiple: int = 1
) -> list[jax.Array]:
    """`x` through a norm, a 1x1 layer and any depthwise ones, and then split into `count`.

    The gradient of a split is a slow copy, so a CPU would rather split the weights. Each branch
    then ends in zeros, up to a `multiple` of channels.
    """

    def through(x: jax.Array, *layers: Layer) -> jax.Array:
        return functools.reduce(lambda x, layer: layer(x), layers, x)

    if not _weights_are_few(x):
        return jnp.split(through(norm(x), *layers), count, -1)
    parts = [_parts(layer, count, multiple) for layer in (_after(norm, layers[0]), *layers[1:])]
    return list(map(functools.partial(through, norm.bare(x)), *parts))
