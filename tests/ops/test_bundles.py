import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxraw.ops.bundles import Bundle
from jaxraw.tasks.optimiser import Optimiser


def random_tree(seed):
    rng = np.random.default_rng(seed)
    shapes = [(), (0, 3), (300, 300), *(rng.integers(1, 6, rank) for rank in rng.integers(0, 5, 9))]
    return {str(name): np.float32(rng.normal(size=shape)) for name, shape in enumerate(shapes)}


@pytest.mark.parametrize("library", [np, jnp])
@pytest.mark.parametrize("seed", range(2))
def test_a_bundle_opens_to_the_tree_that_went_in(library, seed):
    tree = random_tree(seed) | {"count": np.int32(2**24 + 1), "nothing": None}
    bundle = Bundle.of(tree, library)
    assert len(jax.tree.leaves(bundle)) == 3
    same = np.testing.assert_array_equal
    jax.tree.map(lambda a, b: same(np.asarray(a), b, strict=True), bundle.opened(), tree)


def test_a_tree_of_large_arrays_alone():
    (opened,) = Bundle.of([np.ones(1 << 16, np.float32)], np).opened()
    assert opened.sum() == 1 << 16


def test_adamw_on_bundles_is_optaxs_on_the_tree():
    ours = Optimiser(9, "adamw", 0.1, 0.1, 0.0, (0.8, 0.9), weight_decay=0.3, clip=5.0)
    theirs = optax.chain(
        optax.clip_by_global_norm(5.0), optax.adamw(0.1, 0.8, 0.9, weight_decay=0.3)
    )

    @jax.jit
    def both(params):
        found, expected = (params, ours.build().init(params)), (params, theirs.init(params))
        for _ in range(2):
            found = ours.applied(jax.tree.map(jnp.sin, found[0]), *found[::-1])
            updates, state = theirs.update(jax.tree.map(jnp.sin, expected[0]), *expected[::-1])
            expected = optax.apply_updates(expected[0], updates), state
        return found[0], expected[0]

    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *both(random_tree(0)))
