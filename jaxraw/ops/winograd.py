"""The dense 3x3 convolution on a CPU, as Winograd's F(4x4, 3x3) (Lavin and Gray 2016).

Each 4x4 block of output costs 36 multiplications per pair of channels instead of 144. The
transforms are sums of slices. Barriers keep XLA from fusing their two passes, which would
repeat the first for every term of the second.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jax import lax

type Finish = Callable[[jax.Array, jax.Array], jax.Array]  # of the result and the input
type Edges = Sequence[jax.Array]  # the rows just above and below a band, if it is one
_BLOCK, _TILE = 4, 6
_POINTS = (0.0, 0.625, -0.625, 1.5, -1.5)  # and infinity; they round less than 0, ±1, ±2
_STRIP_PIXELS = 2304  # so that a strip's transforms stay in the cache


def _powers(count: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_INPUT = np.linalg.inv(_powers(_TILE)).T.round(12)
_KERNEL = _powers(3)
_OUTPUT = _powers(_BLOCK).T


def _mix(matrix: np.ndarray, parts: Sequence[jax.Array], axis: int = 0) -> jax.Array:
    """`matrix @ parts` without the zero terms, stacked along `axis`."""
    rows = [[float(c) * p for c, p in zip(row, parts, strict=True) if c] for row in matrix]
    return jnp.stack([sum(terms[1:], terms[0]) for terms in rows], axis)


def _to_tiles(x: jax.Array, matrix: np.ndarray) -> jax.Array:
    """(N, H, W, C) to (6, 6, N, H/4, W/4, C). Tiles are as wide as `matrix`, and 4 apart."""
    size = matrix.shape[1]
    for axis in (-2, -3):
        last = x.shape[axis] - size + 1
        parts = [lax.slice_in_dim(x, i, i + last, _BLOCK, x.ndim + axis) for i in range(size)]
        x = lax.optimization_barrier(_mix(matrix, parts))
    return x


def _from_tiles(tiles: jax.Array) -> jax.Array:
    rows = lax.optimization_barrier(_mix(_OUTPUT, jnp.unstack(tiles), 3))
    blocks = _mix(_OUTPUT, jnp.unstack(rows), 4)
    count, down, _, across, _, channels = blocks.shape
    return blocks.reshape(count, down * _BLOCK, across * _BLOCK, channels)


def _both_axes(matrix: np.ndarray, kernel: jax.Array) -> jax.Array:
    flat = jnp.asarray(np.kron(matrix, matrix), kernel.dtype)
    mixed = flat @ kernel.reshape(flat.shape[1], -1)
    return mixed.reshape(len(matrix), len(matrix), *kernel.shape[2:])


def _window(
    x: jax.Array, top: jax.Array | int, rows: int, halo: int, edges: Edges = ()
) -> jax.Array:
    """`rows` rows from `top`, in whole blocks and with a `halo`, zero beyond the `edges`."""
    _, height, width, _ = x.shape
    sides = [(halo, -width % _BLOCK + halo), (0, 0)]
    if rows >= height and not edges:
        return jnp.pad(x, [(0, 0), (halo, rows - height + halo), *sides])
    lines = top + jnp.arange(-halo, rows + halo)
    inside = ((lines >= 0) & (lines < height))[:, None, None]
    outside = jnp.where(lines[:, None, None] < 0, edges[0], edges[1]) if edges else 0
    chosen = jnp.where(inside, x.take(lines, 1, mode="clip"), outside)
    return jnp.pad(chosen, [(0, 0), (0, 0), *sides])


def _strip_rows(height: int, most: int) -> int:
    """Whole blocks of about the `most` rows, which leave least of the last strip empty."""
    most = max(_BLOCK, most // _BLOCK * _BLOCK)
    if height <= most:
        return height + -height % _BLOCK
    return min(range(most, most // 2, -_BLOCK), key=lambda rows: -height % rows)


def _by_position(tiles: jax.Array) -> jax.Array:
    """With more axes than these, XLA would make a slow transposed copy."""
    return lax.optimization_barrier(tiles.reshape(_TILE**2, -1, tiles.shape[-1]))


def _run(
    x: jax.Array,
    kernel: jax.Array,
    cotangent: jax.Array | None,
    finish: Finish | None = None,
    edges: Edges = (),
) -> tuple[jax.Array, jax.Array]:
    """The convolution and, given the `cotangent` of its result, the gradient of its kernel."""
    count, height, width, _ = x.shape
    # A strip repacks the kernel and adds to its gradient, which only more pixels repay.
    pixels = _STRIP_PIXELS * max(min(kernel.shape[2:]) / 64, 1) * (1 if cotangent is None else 2)
    rows = _strip_rows(height, int(pixels) // (count * width))
    strips = -(-height // rows)
    spread = _both_axes(_KERNEL, kernel)

    def strip(top: jax.Array | int) -> tuple[jax.Array, jax.Array]:
        window = _window(x, top, rows, 1, edges)
        tiles = _to_tiles(window, _INPUT)
        result = _from_tiles(jnp.einsum("ijnhwc,ijco->ijnhwo", tiles, spread))
        if finish:
            result = finish(result, window[:, 1:-1, 1:-1])
        if cotangent is None:
            return result, jnp.zeros_like(spread)
        others = _to_tiles(_window(cotangent, top, rows, 0), _OUTPUT.T)
        return result, (_by_position(tiles).mT @ _by_position(others)).reshape(spread.shape)

    def add_strip(index: jax.Array, totals: tuple[jax.Array, jax.Array]) -> tuple:
        result, gradient = strip(index * rows)
        whole = lax.dynamic_update_slice_in_dim(totals[0], result, index * rows, 1)
        return whole, totals[1] if cotangent is None else totals[1] + gradient

    if strips == 1:
        result, gradient = strip(0)
    else:
        channels = jax.eval_shape(finish, *_pixels(kernel)).shape[3] if finish else kernel.shape[3]
        shape = (count, strips * rows, width + -width % _BLOCK, channels)
        # Filled from the input, as XLA would share a constant between layers and copy it for each.
        # Each image has its own filling, or devices would wait for each other here.
        start = jnp.broadcast_to(x[:, :1, :1, :1], shape), jnp.zeros_like(spread)
        result, gradient = lax.fori_loop(0, strips, add_strip, start)
    return result[:, :height, :width], _both_axes(_KERNEL.T, gradient)


def _pixels(kernel: jax.Array) -> list[jax.ShapeDtypeStruct]:
    """The shapes of one pixel of the result and of the input."""
    return [jax.ShapeDtypeStruct((1, 1, 1, kernel.shape[axis]), kernel.dtype) for axis in (3, 2)]


def forward(
    x: jax.Array, kernel: jax.Array, finish: Finish | None = None, edges: Edges = ()
) -> jax.Array:
    return _run(x, kernel, None, finish, edges)[0]


def backward(x: jax.Array, kernel: jax.Array, dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Both gradients come from the adjoint convolution, so `dy` is transformed once."""
    dx, adjoint_gradient = _run(dy, adjoint(kernel), x)
    return dx, adjoint(adjoint_gradient)


def _interleaved(x: jax.Array, step: int) -> jax.Array:
    """Every `step`th pixel as an image of its own, in which a dilated kernel is a plain one."""
    x = jnp.pad(x, [(0, 0), (0, -x.shape[1] % step), (0, -x.shape[2] % step), (0, 0)])
    return rearrange(x, "n (h i) (w j) c -> (n i j) h w c", i=step, j=step)


def _rejoined(parts: jax.Array, step: int, like: jax.Array) -> jax.Array:
    whole = rearrange(parts, "(n i j) h w c -> n (h i) (w j) c", i=step, j=step)
    return whole[:, : like.shape[1], : like.shape[2]]


def dilated_forward(step: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _rejoined(forward(_interleaved(x, step), kernel), step, x)


def dilated_backward(
    step: int, x: jax.Array, kernel: jax.Array, dy: jax.Array
) -> tuple[jax.Array, jax.Array]:
    dx, gradient = backward(_interleaved(x, step), kernel, _interleaved(dy, step))
    return _rejoined(dx, step, x), gradient


def adjoint(kernel: jax.Array) -> jax.Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)
