"""A sensor's few parameters: small changes to a model's weights, which stay frozen themselves.

A kernel's change is a sum of `rank` outer products, of one vector along each of its axes; a bias's
or a scale's is whole. They are added to the weights when a sensor is chosen, so they suit any
network and cost nothing when it runs.
"""

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxraw.errors import InputError
from jaxraw.models.keywords import accepted
from jaxraw.models.network import Network, Variables
from jaxraw.ops import mode

BASE = "base"  # in place of an adapter's name: the model's own weights
type Ranks = Mapping[str, int]  # by the path of a parameter; 0 for one that is changed whole
type Deltas = Mapping[str, Mapping[str, Any]]  # by that path, arrays by name
_WHOLE, _TAPS, _INPUTS, _OUTPUTS = "whole", "taps", "inputs", "outputs"
_ENDS_WEIGHT = 2  # the first and last kernels get this many times the others' rank
_MOST_RANK = 32


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Adapter:
    deltas: Deltas = dataclasses.field(repr=False)
    signature: str | None  # by which `restore` knows the sensor's profile
    helped: bool  # on its own test
    profile: Mapping[str, Any] = dataclasses.field(repr=False)  # to simulate the sensor again
    isos: tuple[float, float]  # likewise
    provenance: Mapping[str, Any]

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.deltas))

    @property
    def ranks(self) -> Ranks:
        return {
            path: 0 if _WHOLE in delta else len(delta[_INPUTS])
            for path, delta in self.deltas.items()
        }


def check_new_name(name: str, taken: Collection[str]) -> None:
    if name == BASE:
        raise InputError(f"'{BASE}' names the model's own weights; choose another --name")
    if name in taken:
        raise InputError(f"the model already has an adapter called '{name}'; choose another --name")


def _shapes_of(shape: tuple[int, ...], rank: int) -> dict[str, tuple[int, ...]]:
    if not rank:
        return {_WHOLE: shape}
    *window, inputs, outputs = shape
    taps = {_TAPS: (rank, math.prod(window))} if math.prod(window) > 1 else {}
    return taps | {_INPUTS: (rank, inputs), _OUTPUTS: (rank, outputs)}


def shapes(params: Variables, ranks: Ranks) -> Deltas:
    """Those of the deltas of `params`, which may themselves be only shapes."""
    flat = flatten_dict(params, sep="/")
    return {
        path: {
            name: jax.ShapeDtypeStruct(shape, np.float32)
            for name, shape in _shapes_of(flat[path].shape, rank).items()
        }
        for path, rank in ranks.items()
    }


def _cost(shape: tuple[int, ...], rank: int) -> int:
    return sum(map(math.prod, _shapes_of(shape, rank).values()))


def _in_running_order(network: Network) -> dict[str, tuple[int, ...]]:
    """The parameters' shapes by path. `Network.shapes` has them in the order of the alphabet."""
    layers = {}

    def start(x: jax.Array, keywords: dict[str, Any]) -> None:
        if "train" in accepted(network):
            keywords = keywords | {"train": False}
        params = network.module.init(jax.random.key(0), x, **keywords)["params"]
        layers.update({path: leaf.shape for path, leaf in flatten_dict(params, sep="/").items()})

    with mode.using(plain=True):
        jax.eval_shape(start, *network.example())
    return layers


def ranks_within(network: Network, budget: float) -> Ranks:
    """Spends at most `budget` of the parameter count, from the first and last layers inward."""
    if not 0 < budget <= 1:
        raise InputError(f"budget is a share of the parameters, above 0 and up to 1, not {budget}")
    if not network.parameters:
        raise InputError(f"{network.name} has no weights to adapt")
    layers, left = _in_running_order(network), math.floor(budget * network.parameters)
    depth = {path: min(place, len(layers) - 1 - place) for place, path in enumerate(layers)}
    kernels = [path for path, shape in layers.items() if len(shape) > 1]
    ranks: dict[str, int] = {}
    for level in range(1, _MOST_RANK + 1):
        for path in sorted(layers, key=depth.__getitem__):
            shape, at_end = layers[path], path in kernels[:1] + kernels[-1:]
            spent = _cost(shape, ranks[path]) if path in ranks else 0
            for rank in (level * _ENDS_WEIGHT, level) if at_end else (level,):
                rank = rank if path in kernels and _cost(shape, rank) < math.prod(shape) else 0
                if 0 < (more := _cost(shape, rank) - spent) <= left:
                    ranks[path], left = rank, left - more
                    break
    if not ranks:
        raise InputError(
            f"no adapter fits in {budget:.1%} of {network.parameters} parameters; "
            "raise --config.budget"
        )
    return ranks


def unchanged(params: Variables, ranks: Ranks, seed: int) -> Deltas:
    """Deltas that are zero, and yet have a gradient."""
    # NumPy draws them, as JAX would compile anew for each shape.
    rng = np.random.default_rng(seed)

    def start(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name in (_TAPS, _INPUTS):
            return rng.normal(0, shape[1] ** -0.5, shape).astype(np.float32)
        return np.zeros(shape, np.float32)

    return {
        path: {name: start(name, part.shape) for name, part in parts.items()}
        for path, parts in shapes(params, ranks).items()
    }


def _change(delta: Mapping[str, Any]) -> Any:
    if _WHOLE in delta:
        return delta[_WHOLE]
    rows = delta[_INPUTS]
    if _TAPS in delta:
        rows = (delta[_TAPS][:, :, None] * rows[:, None]).reshape(len(rows), -1)
    return rows.T @ delta[_OUTPUTS]


def merged(params: Variables, deltas: Deltas) -> Variables:
    """`params` with the changes added. The arrays may be NumPy's or traced."""
    flat = flatten_dict(params, sep="/")
    with jax.default_matmul_precision("highest"):
        for path, delta in deltas.items():
            flat[path] = (flat[path] + _change(delta).reshape(flat[path].shape)).astype(np.float32)
    return unflatten_dict(flat, sep="/")


def applied(variables: Variables, deltas: Deltas) -> Variables:
    """A model's variables for one sensor. Summed in float64, they do not depend on the device."""
    wide = jax.tree.map(functools.partial(np.asarray, dtype=np.float64), deltas)
    params = jax.tree.map(np.asarray, variables["params"])
    return variables | {"params": merged(params, wide)}
