import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

from jaxraw.ops import mode
from jaxraw.ops.layer import Layer, branches
from jaxraw.ops.norms import Norm
from jaxraw.ops.products import channel_products, mixed_by_image
from tests.ops.test_convolution import assert_same, normal, reference, with_gradients


def layer(*shape, seed):
    return Layer(normal(*shape, seed=seed), normal(shape[-1], seed=seed + 1), 1, 1, False, False)


def test_the_norm_matches_flaxs_in_value_and_gradients():
    def theirs(x, scale):
        return nn.LayerNorm(1e-3).apply({"params": {"scale": scale, "bias": 2 * scale}}, x)

    x, scale = normal(2, 3, 5, 7) + 2, normal(7, seed=1)
    ours = with_gradients(lambda x, scale: Norm(scale, 2 * scale, 1e-3)(x), x, scale)
    assert_same(ours, with_gradients(theirs, x, scale))


def test_the_norm_without_a_bias_leaves_the_mean_in():
    def theirs(x, scale):
        return x / jnp.sqrt(x.var(-1, keepdims=True) + 1e-3) * scale

    x, scale = normal(2, 3, 5, 7) + 2, normal(7, seed=1)
    ours = with_gradients(lambda x, scale: Norm(scale, None, 1e-3)(x), x, scale)
    assert_same(ours, with_gradients(theirs, x, scale))


@pytest.mark.parametrize(
    ("ours", "subscripts", "second"),
    [
        (channel_products, "nyxc,nyxd->ncd", (2, 3, 5, 6)),
        (mixed_by_image, "nyxc,ncd->nyxd", (2, 4, 6)),
    ],
)
def test_products_match_einsum_in_value_and_gradients(ours, subscripts, second):
    a, b = normal(2, 3, 5, 4), normal(*second, seed=1)
    theirs = with_gradients(lambda a, b: jnp.einsum(subscripts, a, b), a, b)
    assert_same(with_gradients(ours, a, b), theirs)


def test_products_taken_in_runs_of_pixels_stay_within_each_image():
    a, b = normal(2, 30, 26, 4), normal(2, 30, 26, 6, seed=1)
    with mode.using(cpu=True):
        ours = with_gradients(lambda a, b: channel_products(a, b), a, b)
    assert_same(ours, with_gradients(lambda a, b: jnp.einsum("nyxc,nyxd->ncd", a, b), a, b))


@pytest.mark.parametrize("centred", [True, False])
def test_changing_the_weights_is_the_same_as_changing_the_images(centred):
    norm = Norm(normal(4, seed=1), normal(4, seed=2) if centred else None, 1e-3)
    layers = layer(1, 1, 4, 10, seed=3), layer(3, 3, 1, 10, seed=5), layer(1, 1, 5, 4, seed=7)

    def ours(x, weights):
        norm, (expand, depthwise, project), gains = weights
        with mode.using(cpu=True):
            first, second = branches(2, x, norm, expand, depthwise, multiple=8)
            assert first.shape[-1] == 8
            return project.scaled(gains, (first * second)[..., :5]) + project.reading(first)

    def theirs(x, weights):
        norm, (expand, depthwise, project), gains = weights
        t = reference(1, 1)(norm(x) @ expand.kernel[0, 0] + expand.bias, depthwise.kernel)
        first, second = jnp.split(t + depthwise.bias, 2, -1)
        gated, plain = (t @ project.kernel[0, 0] + project.bias for t in (first * second, first))
        return gains * gated + plain

    arguments = normal(2, 6, 7, 4), (norm, layers, normal(4, seed=9))
    assert_same(*(jax.tree.leaves(with_gradients(side, *arguments)) for side in (ours, theirs)))
