"""The optimiser and its schedule."""

import dataclasses
from typing import Any

import jax
import optax

from jaxraw.errors import unknown
from jaxraw.ops.bundles import Bundle

_MUON_CHANNELS = 8  # thinner kernels, such as the first and last, are left to Adam


def _as_matrices(params: Any) -> Any:
    flattened = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
    return jax.tree.map(
        lambda p: flattened if p.ndim == 4 and min(p.shape[2:]) >= _MUON_CHANNELS else None, params
    )


@dataclasses.dataclass(frozen=True)
class Optimiser:
    """The rate rises over the `warmup` share of the steps, then falls on a cosine."""

    steps: int
    name: str
    rate: float
    final_rate: float
    warmup: float
    betas: tuple[float, float]
    weight_decay: float
    clip: float  # the largest gradient norm; 0 for none

    def schedule(self) -> optax.Schedule:
        rising = min(int(self.warmup * self.steps), self.steps - 1)
        return optax.warmup_cosine_decay_schedule(
            self.rate / (rising + 1), self.rate, rising, self.steps, self.final_rate
        )

    def build(self) -> optax.GradientTransformation:
        first, second = self.betas
        if self.name == "adamw":
            update = optax.adamw(self.schedule(), first, second, weight_decay=self.weight_decay)
        elif self.name == "muon":
            update = optax.contrib.muon(
                self.schedule(),
                adam_b1=first,
                adam_b2=second,
                weight_decay=self.weight_decay,
                muon_weight_dimension_numbers=_as_matrices,
                consistent_rms=0.2,
            )
        else:
            raise unknown("optimiser", self.name, ("adamw", "muon"))
        return optax.chain(optax.clip_by_global_norm(self.clip), update) if self.clip else update

    def applied(self, gradients: Any, state: optax.OptState, params: Any) -> tuple[Any, Any]:
        """The next parameters and state. AdamW goes value by value, so it can work on bundles."""
        structure: object = jax.tree.structure(params)

        def is_bundled(tree: Any) -> bool:
            return self.name == "adamw" and structure == jax.tree.structure(tree)

        gradients, state, params = jax.tree.map(
            lambda tree: Bundle.of(tree) if is_bundled(tree) else tree,
            (gradients, state, params),
            is_leaf=is_bundled,
        )
        updates, state = self.build().update(gradients, state, params)
        return jax.tree.map(
            lambda tree: tree.opened() if isinstance(tree, Bundle) else tree,
            (optax.apply_updates(params, updates), state),
            is_leaf=lambda tree: isinstance(tree, Bundle),
        )
