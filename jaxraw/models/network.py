"""A network without weights: its module, built from a name and options, and its contract."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax

from jaxraw.errors import InputError, unknown
from jaxraw.models import registry
from jaxraw.models.contract import Contract
from jaxraw.models.layers import STAGES
from jaxraw.ops import mode

type Variables = dict[str, Any]
_PLAIN = (bool, int, float, str)
_EXAMPLE_SIZE = 96  # a multiple of every pattern's period and of five halvings


def tuples(value: Any) -> Any:
    """JSON's lists as tuples, at any depth."""
    if isinstance(value, Mapping):
        return {key: tuples(item) for key, item in value.items()}
    return tuple(map(tuples, value)) if isinstance(value, list | tuple) else value


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else type(value) in _PLAIN


def _check_options(name: str, build: Callable[..., nn.Module], options: Mapping[str, Any]) -> None:
    parameters = inspect.signature(build).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    known = [key for key in parameters if key not in ("parent", "name")]
    for key in options:
        if key not in known:
            raise unknown(f"option of {name}", key, known)


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    name: str
    options: Mapping[str, Any]
    contract: Contract

    @functools.cached_property
    def module(self) -> nn.Module:
        build = registry.entry(self.name).module
        _check_options(self.name, build, self.options)
        return build(**tuples(self.options))

    @property
    def every_option(self) -> dict[str, Any]:
        """With the plain defaults spelt out, so that a saved model outlives a change to them."""
        accepted = inspect.signature(registry.entry(self.name).module).parameters
        values = {name: getattr(self.module, name, None) for name in accepted}
        plain = {name: value for name, value in values.items() if _is_plain(value)}
        return plain | dict(self.options)

    def apply(
        self, variables: Variables, x: jax.Array, train: bool = False, **keywords: Any
    ) -> Any:
        """`Module.apply`, passing `train` only to a module that takes it."""
        return self.module.apply(variables, x, **self._training(train), **keywords)

    def _training(self, train: bool) -> dict[str, Any]:
        takes = "train" in inspect.signature(self.module.__call__).parameters
        return {"train": train} if takes else {}

    def init(self, key: jax.Array) -> Variables:
        """Runs only the initialisers. Left uncompiled, each shape's is compiled just once."""
        x, keywords = self.example()
        with mode.using(plain=True):
            return dict(self.module.lazy_init(key, x, **self._training(False), **keywords))

    def example(self) -> tuple[jax.ShapeDtypeStruct, dict[str, Any]]:
        """The shapes of an input and its keywords."""
        return jax.eval_shape(lambda: self.contract.example(_EXAMPLE_SIZE))

    @functools.cached_property
    def shapes(self) -> Variables:
        try:
            return jax.eval_shape(lambda: self.init(jax.random.key(0)))
        except InputError:
            raise
        except (TypeError, ValueError, IndexError, ZeroDivisionError) as error:
            sizes = f" with {dict(self.options)}" if self.options else ""
            raise InputError(f"{self.name} cannot be built{sizes}: {error}") from error

    @property
    def keeps_images_apart(self) -> bool:
        """Whether it is known to train with no statistics or random draws that span the batch."""
        draws = getattr(self.module, "drop", 0)  # Uformer's stochastic depth
        return not (self.name in registry.REGISTERED or "batch_stats" in self.shapes or draws)

    @functools.cached_property
    def innermost_stage(self) -> jax.ShapeDtypeStruct | None:
        """The shape of what the sensor classifier reads, if the network marks any stages."""
        with mode.using(plain=True):
            return jax.eval_shape(self.innermost_features, self.shapes, self.example()[0])

    def innermost_features(self, variables: Variables, x: jax.Array) -> jax.Array | None:
        pairs = self.apply(variables, x, mutable=STAGES)[1].get(STAGES, {}).get("pairs")
        return pairs[0][1] if pairs else None

    @property
    def parameters(self) -> int:
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self.shapes.get("params")))
