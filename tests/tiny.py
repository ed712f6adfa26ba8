"""A user's config, outside the package: its own network and loss, small enough for any test."""

import flax.linen as nn
import jax.numpy as jnp

import jaxraw


@jaxraw.register_model("tiny")
class Tiny(nn.Module):
    width: int = 4
    marked: bool = True

    @nn.compact
    def __call__(self, x, train=False):
        entering = nn.BatchNorm(not train)(nn.Dense(self.width)(x))
        leaving = nn.Dense(self.width)(nn.gelu(entering))
        if self.marked:
            jaxraw.mark_stage(self, entering, leaving)
        return x + 0.1 * nn.Dense(x.shape[-1])(leaving)


@jaxraw.register_loss("huber")
def huber(prediction, target):
    return jnp.sqrt((prediction - target) ** 2 + 1e-2) - 0.1


def get_config():
    config = jaxraw.load_config("mssidd")
    config.model.name = "tiny"
    config.losses = {"huber": 2.0, "l1": 0.5}
    config.consistency.enabled = False
    config.optimiser.name = "adamw"
    config.update(steps=6, devices=1, log_every=2)
    config.data.update(crop=8, sensors=("reno10x", "imx708", "pixel"))
    config.evaluation.update(crop=12, scenes=2, batch_size=1)
    return config
