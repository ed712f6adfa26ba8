"""What all tasks with one objective share: their state, accumulation, precision and averaging."""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jaxraw.models.layers import STAGES
from jaxraw.models.network import Network, Variables
from jaxraw.ops import cores, mode
from jaxraw.tasks.optimiser import Optimiser

type Batch = dict[str, jax.Array]
type Metrics = dict[str, jax.Array]
type Groups = dict[str, Variables]  # "model", and any networks that only training uses


class State(NamedTuple):
    step: jax.Array
    params: Groups
    statistics: Groups  # every other collection, such as batch statistics
    optimiser: optax.OptState
    average: Variables | None  # of the model's parameters
    opponent: "State | None" = None  # a network with an objective and optimiser of its own


def _ignoring_padding(valid: jax.Array) -> contextlib.AbstractContextManager:
    """Keeps padding rows out of the statistics of every BatchNorm, users' own included."""

    def intercept(call: Callable, args: tuple, keywords: dict, context: Any) -> Any:
        is_norm = isinstance(context.module, nn.BatchNorm) and context.method_name == "__call__"
        if is_norm and args and len(args[0]) == len(valid):
            rows = valid.reshape(-1, *[1] * (args[0].ndim - 1))
            keywords = {"mask": jnp.broadcast_to(rows, args[0].shape)} | keywords
        return call(*args, **keywords)

    return nn.intercept_methods(intercept)


def over_micro_batches(function: Callable, carry: Any, batch: Batch) -> tuple[Any, Any]:
    """`lax.scan`, with no loop around a single micro-batch."""
    if len(batch["valid"]) > 1:
        return jax.lax.scan(function, carry, batch)
    carry, results = function(carry, jax.tree.map(lambda x: x[0], batch))
    return carry, jax.tree.map(lambda x: jnp.asarray(x)[None], results)


def row_keys(key: jax.Array, batch: Batch) -> jax.Array:
    """A key for each image, the same however the step is split or padded."""
    fold_in = jax.random.fold_in
    return jax.vmap(lambda scene, variant: fold_in(fold_in(key, scene), variant))(
        batch["scene"], batch["variant"]
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Supervised(abc.ABC):
    network: Network
    optimiser: Optimiser
    losses: Mapping[str, float]
    start: Variables | None = None  # weights to go on from
    bfloat16: bool = False
    remat: bool = False
    average: float = 0.0  # decay of the weights' moving average; 0 for none

    @abc.abstractmethod
    def objective(
        self, groups: Groups, batch: Batch, key: jax.Array, progress: jax.Array
    ) -> tuple[Metrics, Groups]:
        """One micro-batch's figures, of which `loss` is minimised, and its changed collections."""

    def init_groups(self, key: jax.Array) -> Groups:
        return {"model": dict(self.start or self.network.init(key))}

    def run_network(
        self, variables: Variables, x: jax.Array, batch: Batch, key: jax.Array, **keywords: Any
    ) -> tuple[jax.Array, Variables]:
        """The model in training mode: its output, and the collections that it changed."""
        if self.network.keeps_images_apart:
            arrays = {name: each for name, each in keywords.items() if not isinstance(each, str)}

            def apply(variables: Variables, inputs: tuple) -> tuple[jax.Array, Variables]:
                named = keywords | inputs[1]
                return self.network.apply(variables, inputs[0], True, mutable=STAGES, **named)

            output, marked = cores.apart(apply, variables, (x, arrays))
            return output, {**variables, **marked}
        mutable = [STAGES, *(name for name in variables if name != "params")]
        first_row = batch["scene"][0] * 1024 + batch["variant"][0]  # tells micro-batches apart
        rngs = {"dropout": jax.random.fold_in(jax.random.split(key, 3)[2], first_row)}
        return self.network.apply(variables, x, True, mutable=mutable, rngs=rngs, **keywords)

    def init(self, key: jax.Array) -> State:
        statistics = self.init_groups(key)
        params = {name: variables.pop("params") for name, variables in statistics.items()}
        average = params["model"] if self.average else None
        return State(jnp.int32(0), params, statistics, self.optimiser.build().init(params), average)

    def weights(self, state: State) -> Variables:
        """What is validated and saved."""
        params = state.params["model"] if state.average is None else state.average
        return {"params": params, **state.statistics["model"]}

    @contextlib.contextmanager
    def tracing(self, batch: Batch) -> Iterator[None]:
        """How networks run on a micro-batch: at the task's precision, blind to padding rows."""
        with (
            mode.using(bfloat16=self.bfloat16, remat=self.remat),
            _ignoring_padding(batch["valid"]),
        ):
            yield

    def _loss(
        self, params: Groups, state: State, batch: Batch, key: jax.Array
    ) -> tuple[jax.Array, tuple[Metrics, Groups]]:
        groups = {name: {"params": params[name], **state.statistics[name]} for name in params}
        with self.tracing(batch):
            metrics, changed = self.objective(groups, batch, key, state.step / self.optimiser.steps)
        statistics = {
            name: {collection: changed[name][collection] for collection in kept}
            for name, kept in state.statistics.items()
        }
        return metrics["loss"], (metrics, statistics)

    def _gradients(
        self, state: State, batch: Batch, key: jax.Array
    ) -> tuple[Groups, Metrics, Groups]:
        """Means over the micro-batches. They share `key`: draws differ by their rows' scenes."""

        def accumulate(carry: tuple[Groups, Groups], micro: Batch) -> tuple[tuple, Metrics]:
            total, statistics = carry
            gradients, (metrics, statistics) = jax.grad(self._loss, has_aux=True)(
                state.params, state._replace(statistics=statistics), micro, key
            )
            return (optax.tree.add(total, gradients), statistics), metrics

        start, count = (optax.tree.zeros_like(state.params), state.statistics), len(batch["valid"])
        (total, statistics), metrics = over_micro_batches(accumulate, start, batch)
        return optax.tree.scale(1 / count, total), jax.tree.map(jnp.mean, metrics), statistics

    def step(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
        return self.updated(state, *self._gradients(state, batch, key))

    def updated(
        self, state: State, gradients: Groups, metrics: Metrics, statistics: Groups
    ) -> tuple[State, Metrics]:
        params, optimiser = self.optimiser.applied(gradients, state.optimiser, state.params)
        average = state.average
        if average is not None:  # it starts short, so that the random start is soon forgotten
            decay = jnp.minimum(self.average, (1 + state.step) / (10 + state.step))
            average = optax.incremental_update(params["model"], average, 1 - decay)
        metrics["learning_rate"] = jnp.asarray(self.optimiser.schedule()(state.step))
        return State(
            state.step + 1, params, statistics, optimiser, average, state.opponent
        ), metrics
