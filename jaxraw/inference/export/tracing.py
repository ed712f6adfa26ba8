"""A function as one flat list of operations that both converters know."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call")


def _pad(x: jax.Array, fill: jax.Array, *, padding_config: Sequence[tuple]) -> jax.Array:
    if any(low < 0 or high < 0 or between for low, high, between in padding_config):
        return lax.pad(x, fill, padding_config)
    for axis, (before, after, _) in enumerate(padding_config):
        margins = [
            [lax.broadcast(fill, (*x.shape[:axis], n, *x.shape[axis + 1 :]))] if n else []
            for n in (before, after)
        ]
        x = lax.concatenate([*margins[0], x, *margins[1]], axis)
    return x


def _gather(x: jax.Array, indices: jax.Array, **params: Any) -> jax.Array:
    """JAX crops an image of free size by gathering. This does that one axis at a time."""
    numbers, sizes = params["dimension_numbers"], params["slice_sizes"]
    axes, collapsed = numbers.start_index_map, numbers.collapsed_slice_dims
    if indices.ndim == 1 and not collapsed:
        for axis, start in zip(axes, jnp.unstack(indices), strict=True):
            x = jnp.take(x, start + jnp.arange(sizes[axis]), axis, mode="clip")
        return x
    return lax.gather_p.bind(x, indices, **params)


type Rewrites = Mapping[str, Callable[..., Any]]
_HINTS: Rewrites = {"optimization_barrier": lambda *arrays: arrays}
# jax2onnx converts these only at fixed sizes.
FOR_FREE_SIZES: Rewrites = {
    "pad": _pad,
    "gather": _gather,
    "rem": lambda x, y: x - lax.div(x, y) * y if x.dtype.kind == "i" else lax.rem(x, y),
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
}


def _run(traced: core.ClosedJaxpr, arguments: Sequence, rewrites: Rewrites) -> list:
    jaxpr = traced.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        primitive, params = equation.primitive, equation.params
        operands = [read(atom) for atom in equation.invars]
        if primitive.name in _CALLS:
            results = _run(params.get("jaxpr") or params["call_jaxpr"], operands, rewrites)
        else:
            result = rewrites.get(primitive.name, primitive.bind)(*operands, **params)
            results = result if primitive.multiple_results else [result]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def flattened(
    function: Callable[[Mapping[str, Any]], jax.Array],
    shapes: Mapping[str, jax.ShapeDtypeStruct],
    rewrites: Rewrites | None = None,
) -> Callable[..., jax.Array]:
    """`function`, traced now and taking its inputs in order.

    jax2onnx replaces much of `jax.numpy` while it traces, and JAX's caches would keep the result.
    """
    nested = jax.make_jaxpr(lambda *arrays: function(dict(zip(shapes, arrays, strict=True))))
    traced, rules = nested(*shapes.values()), {**_HINTS, **(rewrites or {})}
    flat = jax.make_jaxpr(lambda *arrays: _run(traced, arrays, rules))(*shapes.values())
    used = core.ClosedJaxpr(dce_jaxpr(flat.jaxpr, [True], instantiate=True)[0], flat.consts)
    return lambda *arrays: _run(used, arrays, {})[0]
