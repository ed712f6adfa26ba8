"""Noise figures from measurements."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls

from jaxraw.camera.noise import IsoCurve, Noise
from jaxraw.errors import InputError

_CLEAR_OF_CLIPPING = 3.0  # standard deviations
_ROUNDS = 4


def _fit(terms: np.ndarray, values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Non-negative coefficients of `terms`' columns, with each error measured against `scale`."""
    weighted = terms / scale[:, None]
    lengths = np.linalg.norm(weighted, axis=0)
    return nnls(weighted / lengths, values / scale)[0] / lengths


def fit_noise(clean: np.ndarray, noisy: np.ndarray) -> Noise:
    """Shot and read noise of aligned values on [0, 1], leaving out those that may have clipped."""
    signal = clean.ravel().astype(np.float64)
    squares = (noisy.ravel() - signal) ** 2
    terms = np.stack([signal, np.ones_like(signal)], -1)
    figures = _fit(terms, squares, np.ones_like(signal))
    for _ in range(_ROUNDS):
        variance = np.maximum(terms @ figures, 1e-14)
        clear = np.minimum(signal, 1 - signal) > _CLEAR_OF_CLIPPING * np.sqrt(variance)
        if not clear.any():
            raise InputError("noise cannot be fitted: every value is close to black or white")
        figures = _fit(terms[clear], squares[clear], variance[clear])
    return Noise(*figures.tolist())


def fit_iso_curve(by_iso: Mapping[int, Noise]) -> IsoCurve:
    """MSSIDD's equation 1 through measured figures, by relative error."""
    iso = np.array(list(by_iso), np.float64)
    shot, read = np.array(list(by_iso.values()), np.float64).T
    return IsoCurve(
        *_fit(np.vander(iso, 2), shot, iso).tolist(),
        *_fit(np.vander(iso, 3), read, iso**2).tolist(),
    )
