import jax
import jax.numpy as jnp
import pytest

from jaxraw.ops import cores, devices, mode, tiles
from jaxraw.ops.convolution import conv, conv_then
from tests.ops.test_convolution import assert_same, normal, reference


def on_cores(count, banded, function, *arguments):
    def run(*arguments):
        mesh = devices.mesh_of(jax.devices()[:count])
        with mode.on(mesh, banded), mode.using(forward_only=True):
            return function(*arguments)

    return jax.jit(run)(*arguments), str(jax.make_jaxpr(run)(*arguments))


@pytest.mark.parametrize(
    ("shape", "count", "banded"),
    [
        ((1, 23, 37), 1, False),
        ((1, 5, 61), 1, False),
        ((10, 4, 4), 2, False),
        ((4, 17, 9), 2, False),
        ((1, 26, 31), 2, True),
        ((1, 27, 4), 3, True),
        ((1, 11, 4), 2, True),
        ((1, 5, 4), 4, True),
        ((1, 1, 4), 2, True),
    ],
)
def test_tiles_give_what_the_whole_image_does(monkeypatch, shape, count, banded):
    for name, value in {"_LEAST_VALUES": 1, "_TILE_VALUES": 1, "_LEAST_PIXELS": 48}.items():
        monkeypatch.setattr(tiles, name, value)
    x, y, gains = normal(*shape, 3), normal(*shape, 3, seed=1), normal(shape[0], 1, 1, 3, seed=2)
    kernel = normal(3, 3, 1, 3, seed=3)

    def function(x, y, gains):  # the offset makes padding differ from a pixel of zeros
        return reference(1, 1)(x + 1, kernel) * gains, (x * y)[..., :2]

    def tiled(x, y, gains):
        return tiles.in_tiles(function, x, y, each=[gains], reach=1)

    found, program = on_cores(count, banded, tiled, x, y, gains)
    assert ("axis_index" if banded and shape[1] % count else "scan") in program
    assert_same(found, function(x, y, gains))


@pytest.mark.parametrize("kernel", [(3, 3, 16, 16), (3, 3, 1, 16), (3, 3, 16, 3)])
@pytest.mark.parametrize("shape", [(1, 12, 7), (1, 59, 210)])
def test_convolutions_in_bands_match_lax(shape, kernel):
    x, kernel = normal(*shape, 16), normal(*kernel, seed=1)

    def both(x, kernel):
        return conv(x, kernel), conv_then(x, kernel, lambda y, x: y + x[..., :1] + 1)

    found, program = on_cores(3, True, both, x, kernel)
    expected = reference(1, 1)(x, kernel)
    assert "ppermute" in program
    assert_same(found, [expected, expected + x[..., :1] + 1])


def test_cores_add_their_small_gradients_up_in_one_exchange():
    weights, x = [normal(300, 300), *normal(6, 300, seed=1)], normal(4, 300, seed=2)
    mesh = devices.mesh_of(jax.devices()[:2])

    def network(weights, x):
        return jnp.sin(x @ weights[0]) * jnp.stack(weights[1:]).prod(0)

    def shared(weights):
        with mode.on(mesh):
            return cores.apart(network, weights, x).sum()

    gradient = jax.jit(jax.grad(shared))
    assert_same(gradient(weights), jax.grad(lambda weights: network(weights, x).sum())(weights))
    assert gradient.lower(weights).as_text().count("stablehlo.all_reduce") == 2


def test_a_dense_kernels_gradient_is_exchanged_once_and_untransformed():
    x, kernel = normal(4, 80, 64, 16), normal(3, 3, 16, 16, seed=1)
    mesh = devices.mesh_of(jax.devices()[:2])

    def shared(kernel, x):
        with mode.on(mesh):
            return jnp.sin(conv(x, kernel) / 9).sum()

    placed = jax.device_put(x, devices.split(mesh))
    gradient = jax.jit(jax.grad(shared)).lower(kernel, placed).compile()
    expected = jax.grad(lambda kernel: jnp.sin(reference(1, 1)(x, kernel) / 9).sum())(kernel)
    assert_same([gradient(kernel, placed)], [expected], 1e-4)
    (exchange,) = [line for line in gradient.as_text().splitlines() if " all-reduce(" in line]
    assert "f32[3,3,16,16]" in exchange
