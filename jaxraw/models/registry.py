"""Networks by name."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn

from jaxraw.errors import InputError, unknown
from jaxraw.models import esum, esum_lite, jdndm, nafnet, restormer
from jaxraw.models.contract import EMBEDDING, MOSAIC, PLANES, Contract
from jaxraw.models.torch_layout import TorchLayout


@dataclasses.dataclass(frozen=True)
class Entry:
    title: str
    module: Callable[..., nn.Module]  # its defaults are the published size
    contract: Contract | None = None  # None takes whatever the job gives
    small: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # trains on a CPU
    torch: TorchLayout | None = None


_SMALL_TRUNK = {"width": 32, "groups": 1, "blocks": 2}
_SMALL_HEADS = _SMALL_TRUNK | {"narrow": 32, "wide": 64}
_BUILT_IN = {
    "nafnet": Entry(
        "NAFNet",
        nafnet.NAFNet,
        PLANES,
        {"width": 16, "encoders": (1, 1), "middle": 1, "decoders": (1, 1)},
        nafnet.TORCH,
    ),
    "restormer": Entry(
        "Restormer",
        restormer.Restormer,
        PLANES,
        {"width": 16, "blocks": (1, 1, 1), "heads": (1, 1, 2), "refinement": 0, "expansion": 2.0},
        restormer.TORCH,
    ),
    "esum": Entry("ESUM", esum.ESUM, EMBEDDING, _SMALL_TRUNK | {"guided": True}, esum.TORCH),
    "esum_lite": Entry(
        "ESUM-Lite",
        esum_lite.ESUMLite,
        esum_lite.CONTRACT,
        {"widths": (32, 48), "blocks": 1, "middle": 2},
    ),
    "jdndm": Entry("JDNDM", jdndm.JDNDM, MOSAIC, _SMALL_HEADS),
    "srum": Entry("SRUM", jdndm.SRUM, MOSAIC, _SMALL_HEADS | {"squeeze": 16}),
    "lsum": Entry("LSUM", jdndm.LSUM, MOSAIC, _SMALL_HEADS),
}
_ENTRIES = dict(_BUILT_IN)


def register_model(name: str, module: Callable[..., nn.Module] | None = None) -> Any:
    """Makes a Linen module available as `config.model.name`. Also works as a decorator.

    The module is called with an NHWC batch, and with `train=` if it has that argument. The other
    keys of `config.model` go to its constructor.
    """
    if module is None:
        return lambda module: register_model(name, module)
    if name in _BUILT_IN:
        raise InputError(f"'{name}' is one of jaxraw's own networks; choose another name")
    _ENTRIES[name] = Entry(name, module)
    return module


def entry(name: str) -> Entry:
    if name not in _ENTRIES:
        raise unknown("network", name, _ENTRIES)
    return _ENTRIES[name]
