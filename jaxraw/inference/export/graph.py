"""The function that an exported file computes: a sensor's counts in, a restored image out."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxraw.camera.defects import interpolate_dead
from jaxraw.camera.mosaics import Mosaics, pack, unpack
from jaxraw.camera.noise import Noise
from jaxraw.camera.patterns import FAMILIES, Pattern
from jaxraw.errors import InputError
from jaxraw.models import planes
from jaxraw.models.keywords import accepted
from jaxraw.models.model import Model
from jaxraw.models.network import Variables
from jaxraw.ops import mode

OUTPUT = "restored"
METADATA = "jaxraw"  # the entry of a file that describes it, in JSON
PERIOD = 12  # of the `pattern` input: every filter repeats within it
LEAST_SIDE = 48
_FARTHEST = 512  # pixels; no tile is worth more overlap
type Inputs = Mapping[str, Any]
_PER_PIXEL = ("mosaic", "dead", "image")
_MULTIPLES = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512)


def _repeated(tile: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    for axis, length in enumerate(shape):
        tile = jnp.take(tile, jnp.arange(length) % tile.shape[axis], axis, mode="clip")
    return tile


def _extended(x: jax.Array, multiple: int, period: int) -> jax.Array:
    """Repeats the last `period` rows and columns until both sides are multiples."""
    for axis, length in enumerate(x.shape[:2]):
        at = jnp.arange(rounded_up(length, multiple))
        last = jnp.asarray(length - period)
        x = jnp.take(x, jnp.where(at < last, at, last + (at - last) % period), axis, mode="clip")
    return x


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """Every input is float32 and has no batch axis. docs/export.md describes them."""

    model: Model

    def __post_init__(self) -> None:
        network = self.model.network
        if not jax.tree.leaves(self.model.variables):
            raise InputError(f"{network.name} is a classical method, with no network to export")
        if not (network.contract.demosaics or network.contract.input in ("planes", "image")):
            raise InputError(f"{network.name} restores no image, so it cannot be exported")

    @property
    def kind(self) -> str:
        """A `demosaicer` or a `denoiser` takes a mosaic; any other model takes an `image`."""
        contract = self.model.contract
        if contract.demosaics:
            return "demosaicer"
        return "denoiser" if (contract.input, contract.space) == ("planes", "raw") else "image"

    @property
    def patterns(self) -> list[Pattern]:
        names = {"demosaicer": self.model.contract.patterns, "denoiser": ("bggr",), "image": ()}
        return [Pattern.of(name) for name in names[self.kind]]

    def shapes(self, height: Any, width: Any) -> dict[str, jax.ShapeDtypeStruct]:
        """The inputs that this model has a use for, in order."""
        contract = self.model.contract
        shapes: dict[str, tuple]
        if self.kind == "image":
            shapes = {"image": (height, width, contract.channels), "levels": (2,)}
            shapes |= {"sigma": (1,)} if contract.noise_input else {}
        else:
            shapes = {"mosaic": (height, width), "dead": (height, width), "levels": (2,)}
            shapes |= {"pattern": (PERIOD, PERIOD)} if contract.demosaics else {}
            shapes |= {"noise": (2, 3)} if contract.noise_input else {}
            shapes |= {"white_balance": (3,)} if contract.demosaics and contract.balanced else {}
        return {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in shapes.items()}

    def __call__(self, inputs: Inputs) -> jax.Array:
        """For an image whose sides are multiples of `multiple`."""
        black, white = inputs["levels"]
        values = (inputs["image" if self.kind == "image" else "mosaic"] - black) / (white - black)
        restore = {"demosaicer": self._demosaic, "denoiser": self._denoise, "image": self._image}
        with jax.default_matmul_precision("highest"), mode.using(plain=True):
            return restore[self.kind](values[None], inputs)[0]

    def at_any_size(self, inputs: Inputs, multiple: int) -> jax.Array:
        period = {"demosaicer": PERIOD, "denoiser": 2, "image": 1}[self.kind]
        pixels = {name: inputs[name] for name in _PER_PIXEL if name in inputs}
        extended = {name: _extended(x, multiple, period) for name, x in pixels.items()}
        restored = self({**inputs, **extended})
        shape = next(iter(pixels.values())).shape[:2] + restored.shape[2:]
        return jax.lax.slice(restored, (0,) * restored.ndim, shape)

    def _network(self, x: jax.Array, **keywords: Any) -> jax.Array:
        return self.model.network.apply(self.model.variables, x, **keywords)

    def _mosaics(self, values: jax.Array, inputs: Inputs, tile: jax.Array) -> Mosaics:
        gains = inputs.get("white_balance", jnp.ones(3))
        layout = sum(
            index * (jnp.abs(tile - pattern.colours(PERIOD, PERIOD)).sum() == 0)
            for index, family in enumerate(FAMILIES)
            for pattern in self.patterns
            if pattern.family == family
        )
        mosaics = Mosaics(
            values,
            _repeated(tile, values.shape[1:])[None].astype(jnp.int32),
            inputs["dead"][None] != 0,
            Noise(*inputs.get("noise", jnp.zeros((2, 3)))[:, None]),
            (gains / gains[1])[None],
            jnp.asarray(layout)[None],
        )
        return mosaics if self.model.contract.masks else interpolate_dead(mosaics)

    def _demosaic(self, values: jax.Array, inputs: Inputs) -> jax.Array:
        # Dead pixels are filled beforehand, which spares the graph a branch.
        contract = dataclasses.replace(self.model.contract, masks=True)
        return contract.demosaic(self._network, self._mosaics(values, inputs, inputs["pattern"]))

    def _denoise(self, values: jax.Array, inputs: Inputs) -> jax.Array:
        tile = jnp.float32(self.patterns[0].colours(PERIOD, PERIOD))
        mosaics, model = self._mosaics(values, inputs, tile), self.model
        noise = mosaics.noise if model.contract.noise_input else None
        packed = pack(mosaics.values.clip(0, 1), 2)
        return unpack(planes.denoise(model.network, model.variables, (packed, noise)))

    def _image(self, values: jax.Array, inputs: Inputs) -> jax.Array:
        black, white = self.model.contract.range
        keywords = {}
        if "sigma" in inputs:
            sigma = (white - black) * inputs["sigma"].reshape(1, 1, 1, 1)
            figures = {"sigma": sigma, "variance": jnp.broadcast_to(sigma**2, values.shape)}
            keywords = {key: figures[key] for key in accepted(self.model.network) if key in figures}
        restored = self._network(black + (white - black) * values, **keywords)
        return (restored - black) / (white - black)

    @functools.cached_property
    def multiple(self) -> int:
        """Of the sides that the network takes without padding them, and so of tiles' starts."""
        failure = "its sizes do not follow the image's"
        for multiple in _MULTIPLES:
            sides = jax.export.symbolic_shape("rows, columns")
            try:
                traced = jax.make_jaxpr(self)(self.shapes(*(multiple * (n + 128) for n in sides)))
            except Exception as error:  # a network refuses a size in any way it likes
                failure = type(error).__name__
                continue
            shapes = {str(v.aval) for equation in traced.eqns for v in equation.outvars}
            if not any("mod(" in shape or "floordiv(" in shape for shape in shapes):
                return multiple
        raise ValueError(f"it computes something that needs a fixed image size ({failure})")

    @property
    def alignment(self) -> int:
        """Of tiles' starts and sides. A demosaicer's keeps the phases that it was trained on."""
        stated = getattr(self.model.network.module, "multiple", PERIOD)
        return math.lcm(self.multiple, stated if self.kind == "demosaicer" else 1)

    @functools.cached_property
    def reach(self) -> int | None:
        """How far beyond itself an aligned block of pixels is felt; None if without limit.

        Measured by how far NaN spreads along a strip, so that it is true of any network.
        """
        block = self.alignment
        length = rounded_up(_FARTHEST, block) + block
        shapes = self.shapes(rounded_up(LEAST_SIDE, block), length)
        # Every pixel is dead, as filling those reads the neighbours too.
        inputs = {name: np.ones(each.shape, np.float32) for name, each in shapes.items()}
        inputs["levels"] = np.array([0, 2], np.float32)
        pixels, reaches = next(iter(inputs)), []
        for direction in (1, -1):
            strip = inputs[pixels].copy()
            strip[:, ::direction][:, :block] = np.nan
            spoilt = np.isnan(np.asarray(self.in_jax(inputs | {pixels: strip})))[:, ::direction]
            reaches.append(int(np.nonzero(spoilt)[1].max(initial=block - 1)) + 1 - block)
        return max(reaches) if max(reaches) < length - block else None

    @functools.cached_property
    def in_jax(self) -> Callable[[Inputs], jax.Array]:
        """`at_any_size`, compiled. As constants, the weights would make that slow."""

        def run(variables: Variables, inputs: Inputs) -> jax.Array:
            graph = Graph(Model(self.model.network, variables))
            return graph.at_any_size(inputs, self.multiple)

        return functools.partial(jax.jit(run), self.model.variables)


def rounded_up(size: Any, multiple: int) -> Any:
    return (size + multiple - 1) // multiple * multiple
