"""Colour matrices as raw files state them. They act on column vectors."""

import numpy as np

from jaxraw.errors import InputError

SRGB_TO_XYZ = np.array(
    [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.0721750],
        [0.0193339, 0.1191920, 0.9503041],
    ]
)
_WORST_CONDITION = 1e3
_ROW_SUM_TOLERANCE = 0.02


def _inverse(matrix: np.ndarray) -> np.ndarray:
    if not np.isfinite(matrix).all() or not np.linalg.cond(matrix) < _WORST_CONDITION:
        raise InputError("the colour matrix cannot be inverted; give another with --matrix")
    return np.linalg.inv(matrix)


def camera_to_srgb(xyz_to_camera: np.ndarray) -> np.ndarray:
    """White-balanced camera RGB to linear sRGB. Its rows sum to 1, so grey stays grey."""
    srgb_to_camera = xyz_to_camera @ SRGB_TO_XYZ
    white = srgb_to_camera.sum(axis=1)
    if not (white > 0).all():
        raise InputError("the colour matrix makes white negative; give another with --matrix")
    return _inverse(srgb_to_camera) * white


def xyz_to_camera(matrix: np.ndarray, white_balance: np.ndarray) -> np.ndarray:
    """`matrix` as a DNG states it, from XYZ to camera RGB, which it may be already.

    A matrix from balanced camera RGB to sRGB is known by its rows, which sum to 1.
    """
    if np.abs(matrix.sum(axis=1) - 1).max() > _ROW_SUM_TOLERANCE:
        return matrix
    return _inverse(SRGB_TO_XYZ @ matrix) / white_balance[:, None]
