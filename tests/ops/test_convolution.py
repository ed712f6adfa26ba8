import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxraw.ops import mode, winograd
from jaxraw.ops.activations import relu
from jaxraw.ops.convolution import conv, conv_then, conv_transposed

LAYOUT = ("NHWC", "HWIO", "NHWC")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def with_gradients(function, x, kernel):
    @jax.jit
    def run(x, kernel):
        y, pullback = jax.vjp(function, x, kernel)
        return y, *pullback(normal(*y.shape, seed=2))

    return run(x, kernel)


def assert_same(ours, theirs, tolerance=1e-5):
    for found, expected in zip(ours, theirs, strict=True):
        assert found.dtype == jnp.float32
        np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


def reference(stride, padding):
    return lambda x, kernel: lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(padding, padding)] * 2,
        dimension_numbers=LAYOUT,
        feature_group_count=x.shape[-1] // kernel.shape[2],
        precision="highest",
    )


@pytest.mark.parametrize(
    ("image", "kernel", "stride", "padding"),
    [
        ((2, 8, 12, 16), (3, 3, 16, 16), 1, 1),
        ((1, 7, 13, 17), (3, 3, 17, 24), 1, 1),
        ((3, 1, 2, 16), (3, 3, 16, 16), 1, 1),
        ((2, 9, 5, 3), (3, 3, 3, 20), 1, 1),
        ((2, 9, 5, 20), (3, 3, 20, 3), 1, 1),
        ((2, 5, 5, 1), (3, 3, 1, 4), 1, 1),
        ((2, 7, 9, 6), (3, 3, 1, 6), 1, 1),
        ((2, 8, 1, 6), (3, 3, 1, 6), 1, 1),
        ((2, 5, 7, 6), (1, 1, 6, 9), 1, 0),
        ((1, 2, 3, 40), (1, 1, 40, 9), 1, 0),
        ((2, 3, 5, 128), (3, 3, 128, 130), 1, 1),
        ((2, 30, 26, 32), (1, 1, 32, 40), 1, 0),  # in runs of 390 pixels
        ((2, 5, 7, 33), (1, 1, 33, 8), 1, 0),
        ((2, 6, 8, 3), (2, 2, 3, 5), 2, 0),
        ((1, 8, 8, 3), (3, 3, 3, 5), 2, 1),
        ((1, 9, 8, 3), (5, 5, 3, 2), 1, 2),
    ],
)
def test_every_form_matches_lax_in_value_and_both_gradients(image, kernel, stride, padding):
    x, kernel = normal(*image), normal(*kernel, seed=1)
    ours = with_gradients(lambda x, kernel: conv(x, kernel, stride), x, kernel)
    assert_same(ours, with_gradients(reference(stride, padding), x, kernel))


@pytest.mark.parametrize(
    ("image", "kernel", "stride", "dilation", "padding"),
    [
        ((2, 9, 11, 16), (3, 3, 16, 20), 1, 3, (3, 3)),
        ((2, 9, 11, 3), (3, 3, 3, 4), 1, 2, (2, 2)),
        ((2, 8, 11, 3), (4, 4, 3, 4), 2, 1, (1, 1)),
        ((2, 7, 10, 3), (3, 1, 3, 4), 2, 1, (1, 0)),
        ((1, 4, 3, 2), (9, 9, 2, 1), 2, 1, (4, 4)),
    ],
)
def test_dilated_strided_and_oblong_kernels_match_lax(image, kernel, stride, dilation, padding):
    def theirs(x, kernel):
        margins = [(margin, margin) for margin in padding]
        return lax.conv_general_dilated(
            x, kernel, (stride,) * 2, margins, None, (dilation,) * 2, LAYOUT
        )

    x, kernel = normal(*image), normal(*kernel, seed=1)
    ours = with_gradients(lambda x, kernel: conv(x, kernel, stride, dilation), x, kernel)
    assert_same(ours, with_gradients(theirs, x, kernel))


def test_finishing_strip_by_strip_gives_the_same_result():
    def finish(y, x):
        return x + y[..., :16] * jnp.tanh(y[..., 16:])

    x, kernel = normal(2, 103, 197, 16), normal(3, 3, 16, 32, seed=1) / 12
    with mode.using(forward_only=True):
        ours = jax.jit(lambda x, kernel: conv_then(x, kernel, finish))(x, kernel)
    assert_same([ours], [finish(reference(1, 1)(x, kernel), x)])


def test_relu_matches_jaxs_with_its_gradient():
    x = np.float32([-2, 0, 0.5])
    ours, theirs = (jax.vmap(jax.value_and_grad(f))(x) for f in (relu, jax.nn.relu))
    np.testing.assert_array_equal(ours, theirs)


def test_large_images_go_in_strips_with_the_same_result():
    x, kernel = normal(2, 203, 197, 16), normal(3, 3, 16, 32, seed=1)
    assert "scan" in str(jax.make_jaxpr(winograd.forward)(x, kernel))
    assert_same(with_gradients(conv, x, kernel), with_gradients(reference(1, 1), x, kernel))


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 2), (4, 2), (6, 6)])
def test_transposed_convolution_matches_its_definition(size, stride):
    x, kernel = normal(1, 3, 4, 2), normal(size, size, 2, 3, seed=1)
    full = np.zeros((1, 3 * stride + size, 4 * stride + size, 3), np.float32)
    for i, j, a, b in np.ndindex(3, 4, size, size):
        full[0, stride * i + a, stride * j + b] += x[0, i, j] @ kernel[a, b]
    margin = int(size > stride)
    expected = full[:, margin:, margin:][:, : 3 * stride, : 4 * stride]
    np.testing.assert_allclose(conv_transposed(x, kernel, stride), expected, atol=1e-5)


@pytest.mark.parametrize("kernel", [(3, 3, 16, 16), (3, 3, 1, 16), (1, 1, 16, 16)])
def test_bfloat16_rounds_the_operands_and_returns_float32(kernel):
    x, kernel = normal(1, 8, 8, 16), normal(*kernel, seed=1)
    exact = with_gradients(conv, x, kernel)
    with mode.using(bfloat16=True):
        mixed = with_gradients(lambda x, kernel: conv(x, kernel), x, kernel)
    assert_same(mixed, exact, tolerance=2e-2)
    assert np.abs(mixed[0] - exact[0]).max() > 1e-3


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_accelerators_get_plain_convolutions(platform):
    x, kernel = normal(1, 8, 8, 16), normal(3, 3, 16, 16)
    gradient = jax.jit(jax.grad(lambda x, kernel: jnp.sum(conv(x, kernel) ** 2), (0, 1)))
    text = jax.export.export(gradient, platforms=[platform])(x, kernel).mlir_module()
    assert "stablehlo.convolution" in text
    assert "optimization_barrier" not in text
