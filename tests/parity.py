"""The reference vectors, which the authors' own code computed."""

import json
import runpy

import numpy as np


def arrays(shared, name):
    return dict(np.load(shared / "reference" / "parity" / f"{name}.npz"))


def vector(shared, name):
    """A network's description, its weights under PyTorch's names, and its input and output."""
    folder = shared / "reference" / "parity"
    described = json.loads((folder / f"{name}.json").read_text())
    state_dict = runpy.run_path(str(folder / "weights.py"))["state_dict"]
    return described, state_dict(described["manifest"], described["gain"]), arrays(shared, name)
