"""Authors' checkpoints as models."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxraw.errors import InputError
from jaxraw.models import keras_import, registry
from jaxraw.models.checkpoints import check_file, read_checkpoint, state_dictionary
from jaxraw.models.model import Model
from jaxraw.models.network import Network, Variables
from jaxraw.models.released import released_contract, restated
from jaxraw.models.saving import check_tensors
from jaxraw.models.torch_layout import TorchLayout
from jaxraw.ops import devices
from jaxraw.storage import PathLike

type Tensors = Mapping[str, np.ndarray]
_OTHER_NAMES = {
    "nafnet_discr": "nafnet",  # MSSIDD's class with the sensor classifier
    "klap_adaptive": "klap",
    "jdndm": keras_import.NAME,  # the HDD paper released none of its own
}


def _rearranged(tensor: np.ndarray, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name == "kernel" and tensor.ndim in (2, 4):
        tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)
    fits = tensor.squeeze().shape == tuple(side for side in shape if side != 1)
    return np.ascontiguousarray(tensor.reshape(shape)) if fits else tensor


def _distinct(
    source: object, tensors: Tensors, layout: TorchLayout, options: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """The tensors that the network uses, a shared one under just one of its names."""
    first: dict[str, str] = {}
    for key, tensor in tensors.items():
        if not re.match(layout.training_only, key):
            twin = first.setdefault(layout.canonical(key, options), key)
            if twin != key and not np.array_equal(tensors[twin], tensor):
                raise InputError(f"{source} has {key} unlike {twin}, though they are one tensor")
    return {canonical: tensors[key] for canonical, key in first.items()}


def convert(
    source: object,
    tensors: Tensors,
    layout: TorchLayout,
    options: Mapping[str, Any],
    shapes: Variables,
) -> Variables:
    """The variables that `shapes` describes, from tensors under their PyTorch names."""
    ours = {
        layout.key(path[1:], options): (path, leaf) for path, leaf in flatten_dict(shapes).items()
    }
    arranged = _distinct(source, tensors, layout, options)
    for key in arranged.keys() & ours.keys():
        tensor, (path, leaf) = arranged[key], ours[key]
        if tensor.ndim == 4 and re.match(layout.transposed, key):
            tensor = tensor.swapaxes(0, 1)
        arranged[key] = _rearranged(tensor, path[-1], leaf.shape)
    check_tensors(source, arranged, {key: leaf for key, (_, leaf) in ours.items()})
    return unflatten_dict({path: arranged[key] for key, (path, _) in ours.items()})


def _fitted(name: str, source: str, tensors: Tensors) -> tuple[Network, Variables]:
    entry, shapes = registry.entry(name), {key: tensor.shape for key, tensor in tensors.items()}
    assert entry.torch and entry.contract
    wrong = f"{source} is no {entry.title}:"
    try:
        channels = entry.torch.channels(shapes[entry.torch.first_kernel][1])
        options = entry.torch.options(shapes)
        contract = released_contract(name, entry.contract, channels, entry.torch.white)
        network = Network(name, options, contract)
        expected = network.shapes
    except KeyError as error:
        raise InputError(f"{wrong} it lacks the tensor {error.args[0]}") from error
    except (ValueError, IndexError, ZeroDivisionError, StopIteration) as error:
        raise InputError(f"{wrong} its tensors' shapes describe none") from error
    return network, convert(f"{wrong} it", tensors, entry.torch, options, expected)


def _suggestion(tried: str, tensors: Tensors) -> str:
    for name in registry.BUILT_IN:
        layout = registry.entry(name).torch
        if name != tried and layout and layout.first_kernel in tensors:
            with contextlib.suppress(InputError):
                _fitted(name, "", tensors)
                return f"; did you mean '{name}', which fits?"
    return ""


def _from_torch(
    name: str, checkpoint: Path | Mapping[str, Any], key: str | None
) -> tuple[Network, Variables]:
    if not (layout := registry.entry(name).torch):
        raise InputError(f"{name} has no released PyTorch form to import")
    source, contents = "the checkpoint", checkpoint
    if isinstance(checkpoint, Path):
        source, contents = str(checkpoint), read_checkpoint(checkpoint)
    if not key and isinstance(contents, Mapping) and layout.wrapper in contents:
        key = layout.wrapper
    tensors = state_dictionary(source, contents, key)
    try:
        return _fitted(name, source, tensors)
    except InputError as error:
        raise InputError(f"{error}{_suggestion(name, tensors)}") from error


def _read(
    name: str, checkpoint: PathLike | Mapping[str, Any], key: str | None
) -> tuple[Network, Variables]:
    if isinstance(checkpoint, str | os.PathLike):
        checkpoint = Path(checkpoint).expanduser()
        check_file(checkpoint)
        if h5py.is_hdf5(checkpoint):
            if name != keras_import.NAME:
                raise InputError(
                    f"{checkpoint} is a Keras file; did you mean '{keras_import.NAME}'?"
                )
            return keras_import.read_jdndm(checkpoint)
    if name == keras_import.NAME:
        raise InputError("JDNDM is imported from its authors' Keras file (HDF5), and this is none")
    return _from_torch(name, checkpoint, key)


def load_torch(
    name: str, checkpoint: PathLike | Mapping[str, Any], *, key: str | None = None, **stated: Any
) -> Model:
    """A model from a checkpoint file, or a dictionary of arrays, under the authors' key names.

    Its sizes are read from the tensors' shapes. Nothing in the file is run. `key` chooses a part
    of the checkpoint, such as `params_ema`. Its contract is that of the authors' released model,
    but for what is stated as `space`, `range`, `planes`, `patterns` or `masks`.
    """
    name = name.lower().replace("-", "_")
    name = _OTHER_NAMES.get(name, name)
    title = registry.entry(name).title
    devices.prepare()
    network, variables = _read(name, checkpoint, key)
    for path, tensor in jax.tree.leaves_with_path(variables):
        if not np.isfinite(tensor).all():
            where = jax.tree_util.keystr(path, simple=True, separator=".")
            raise InputError(f"the checkpoint holds NaN or infinite values, in {where}")
    contract = restated(network.contract, stated)
    if contract != network.contract:
        network = dataclasses.replace(network, contract=contract)
    system = f"{title} (sRGB)" if contract.space == "srgb" else title
    return Model(network, variables, {"system": system, "imported": True})
