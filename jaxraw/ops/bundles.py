"""A tree whose small arrays lie end to end in one vector.

A network has hundreds of them, and each would cost a kernel to compile and launch, an argument to
pass, and a meeting of the cores.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

_LEAST_ALONE = 1 << 16  # values of an array; with more, copying it takes longer than all that


class Bundle(struct.PyTreeNode):
    small: Any
    large: list[Any]
    structure: Any = struct.field(pytree_node=False)
    shapes: tuple[tuple[int, ...] | None, ...] = struct.field(pytree_node=False)  # None if large

    @classmethod
    def of(cls, tree: Any, library: Any = jnp, least_alone: int = _LEAST_ALONE) -> "Bundle":
        """With NumPy as the `library`, nothing is compiled."""
        leaves, structure = jax.tree.flatten(tree)
        shapes = [x.shape if x.size < least_alone and x.dtype == "f4" else None for x in leaves]
        pairs = list(zip(leaves, shapes, strict=True))
        small = [library.ravel(leaf) for leaf, shape in pairs if shape is not None]
        large = [leaf for leaf, shape in pairs if shape is None]
        return cls(
            library.concatenate([np.zeros(0, "f4"), *small]), large, structure, tuple(shapes)
        )

    def opened(self) -> Any:
        sizes = [math.prod(shape) for shape in self.shapes if shape is not None]
        library = np if isinstance(self.small, np.ndarray) else jnp
        small, large = iter(library.split(self.small, np.cumsum(sizes)[:-1])), iter(self.large)
        return jax.tree.unflatten(
            self.structure,
            [next(large) if shape is None else next(small).reshape(shape) for shape in self.shapes],
        )
