"""Knowledge collation (Chen et al. 2022): one student imitates a teacher for each pattern."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxraw.models.klap import SHARED
from jaxraw.models.layers import Conv
from jaxraw.models.network import Variables
from jaxraw.ops import mode
from jaxraw.ops.activations import relu
from jaxraw.ops.per_image import per_image
from jaxraw.tasks import losses
from jaxraw.tasks.demosaicing import Demosaicing
from jaxraw.tasks.supervised import Batch, Groups, Metrics

_INVERSE_WEIGHT = 0.05
type Maps = list[jax.Array]


class Projectors(nn.Module):
    """Two convolutions for each feature map, to half its width or, as an `inverse`, back."""

    inverse: bool = False

    @nn.compact
    def __call__(self, maps: Maps) -> Maps:
        def project(level: int, x: jax.Array) -> jax.Array:
            width = 2 * x.shape[-1] if self.inverse else x.shape[-1] // 2
            options: dict[str, Any] = {"bias": False, "kernel_init": nn.initializers.he_normal()}
            x = relu(Conv(width, name=f"first_{level}", **options)(x))
            return Conv(width, name=f"second_{level}", **options)(x)

        return [project(level, x) for level, x in enumerate(maps)]


def _project(params: Variables, maps: Maps, inverse: bool = False) -> Maps:
    return list(Projectors(inverse).apply({"params": params}, maps))  # type: ignore[arg-type]


def _is_encoder(module: nn.Module, method: str) -> bool:
    return method == "__call__" and str(module.name).startswith("encoders_")


def _encoder_maps(changed: Variables) -> Maps:
    found = changed["intermediates"][SHARED]
    return [found[f"encoders_{level}"]["__call__"][0] for level in range(len(found))]


def _distances(first: Maps, second: Maps) -> jax.Array:
    """For each image, the sum over the maps of the mean absolute difference."""
    each = [jnp.abs(a - b).mean((1, 2, 3)) for a, b in zip(first, second, strict=True)]
    return jnp.stack(each).sum(0)


def stacked(trees: Sequence[Variables]) -> Variables:
    return jax.tree.map(lambda *each: jnp.stack(each), *trees)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Collation(Demosaicing):
    """The ground truth is not learned from; `reconstruction` only reports the loss against it."""

    teachers: Sequence[Variables]  # parameters of the student's shape, for each variant in turn

    def _outputs(self, params: Variables, x: jax.Array) -> tuple[jax.Array, Maps]:
        output, changed = self.network.apply(
            {"params": params}, x, capture_intermediates=_is_encoder
        )
        return output, _encoder_maps(changed)

    def init_groups(self, key: jax.Array) -> Groups:
        groups = super().init_groups(key)
        keys = iter(jax.random.split(jax.random.fold_in(key, 1), 1 + 2 * len(self.teachers)))

        def fresh(maps: Any, inverse: bool = False) -> Variables:
            return dict(Projectors(inverse).lazy_init(next(keys), maps)["params"])

        with mode.using(plain=True):
            _, maps = jax.eval_shape(self._outputs, self.teachers[0], self.network.example()[0])
            student = fresh(maps)
            halves = jax.eval_shape(_project, student, maps)
            own = [{"down": fresh(maps), "up": fresh(halves, True)} for _ in self.teachers]
        # As state, not constants, the teachers stay out of the compiled program.
        projectors = {"student": student, "teachers": stacked(own)}
        return groups | {"collation": {"params": projectors, "teachers": stacked(self.teachers)}}

    def run_network(
        self, variables: Variables, x: jax.Array, batch: Batch, key: jax.Array, **keywords: Any
    ) -> tuple[jax.Array, Variables]:
        output, maps = self._outputs(variables["params"], x)
        return output, {"student": (x, output, maps)}

    def objective(
        self, groups: Groups, batch: Batch, key: jax.Array, progress: jax.Array
    ) -> tuple[Metrics, Groups]:
        against_truth, changed = super().objective(groups, batch, key, progress)
        x, output, maps = changed["model"]["student"]
        projectors, teachers = groups["collation"]["params"], groups["collation"]["teachers"]

        def teach(x: jax.Array, variant: jax.Array) -> tuple[jax.Array, Maps, jax.Array]:
            both = teachers, projectors["teachers"]
            teacher, own = jax.tree.map(lambda each: each[variant[0]], both)
            answer, features = self._outputs(teacher, x)
            projected = _project(own["down"], features)
            return answer, projected, _distances(_project(own["up"], projected, True), features)

        answer, projected, inverse = per_image(teach, x, batch["variant"])
        terms = {
            "imitation": _distances([output], [answer]),
            "features": _distances(_project(projectors["student"], maps), projected),
            "inverse": inverse,
        }
        metrics = {name: losses.masked_mean(term, batch["valid"]) for name, term in terms.items()}
        loss = metrics["imitation"] + metrics["features"] + _INVERSE_WEIGHT * metrics["inverse"]
        metrics |= {"loss": loss, "reconstruction": against_truth["loss"]}
        return metrics, {"model": {}, "collation": {"teachers": teachers}}
