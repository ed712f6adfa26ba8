"""Small raw files made with tifffile and struct, and a stand-in for the model."""

import struct

import numpy as np
import rawpy
import tifffile
from scipy import ndimage

from jaxraw.camera.patterns import Pattern

# The Sony ILCE-7M3's, from XYZ to camera RGB under D65.
XYZ_TO_CAMERA = np.array(
    [[0.7374, -0.2389, -0.0551], [-0.5435, 1.3162, 0.2519], [-0.1006, 0.1795, 0.6552]]
)


def fractions(values, signed=False):
    pairs = [part for value in np.ravel(values) for part in (round(value * 10000), 10000)]
    return "2i" if signed else "2I", np.size(values), pairs


def shorts(*values):
    return "H", len(values), values


def doubles(*values):
    return "d", len(values), values


def opcode_list(*opcodes, flags=0):
    """The tag for `(id, parameters)` pairs."""
    content = struct.pack(">I", len(opcodes)) + b"".join(
        struct.pack(">4I", kind, 0x01030000, flags, len(parameters)) + parameters
        for kind, parameters in opcodes
    )
    return 7, len(content), content


def area(shape, top=0, left=0, pitch=1, planes=1):
    return struct.pack(">8I", top, left, *shape, 0, planes, pitch, pitch)


def gain_map(shape, gains, top=0, left=0, pitch=1):
    """A GainMap whose grid of (rows, columns[, planes]) `gains` spans the image."""
    gains = np.atleast_3d(gains).astype(">f4")
    rows, columns, planes = gains.shape
    spacing = 1 / max(rows - 1, 1), 1 / max(columns - 1, 1)
    grid = struct.pack(">2I4dI", rows, columns, *spacing, 0, 0, planes)
    return 9, area(shape, top, left, pitch, planes) + grid + gains.tobytes()


def write_dng(path, codes, cfa="rggb", tiff=None, **tags):
    """A mosaic DNG. Each keyword is a tag's `(type, count, value)`, or None to leave it out."""
    tile = np.array(Pattern.of(cfa).tile)
    tags = {
        "Make": ("s", 0, "Acme"),
        "Model": ("s", 0, "One"),
        "UniqueCameraModel": ("s", 0, "Acme One"),
        "DNGVersion": ("B", 4, (1, 4, 0, 0)),
        "CFARepeatPatternDim": shorts(*tile.shape),
        "CFAPattern": ("B", tile.size, tile.ravel().tolist()),
        "WhiteLevel": shorts(4000),
        "ColorMatrix1": fractions(XYZ_TO_CAMERA, signed=True),
        "CalibrationIlluminant1": shorts(21),
        "AsShotNeutral": fractions([0.5, 1, 0.625]),
    } | tags
    extra = [(tifffile.TIFF.TAGS[name], *tag) for name, tag in tags.items() if tag is not None]
    tifffile.imwrite(
        path, codes, photometric=32803, subfiletype=0, metadata=None, extratags=extra, **tiff or {}
    )
    return path


def sample(rgb, cfa):
    colours = Pattern.of(cfa).colours(*rgb.shape[:2])
    return np.take_along_axis(rgb, colours[..., None], axis=-1)[..., 0]


def scene(height=64, width=96):
    """Smooth camera RGB in which no two corners are alike."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return np.stack([0.08 + 0.2 * x, 0.25 + 0.3 * y, 0.1 + 0.2 * x * y], axis=-1)


def scene_codes(height=64, width=96, cfa="rggb"):
    return np.rint(sample(scene(height, width), cfa) * 4000).astype(np.uint16)


def with_noise(clean, shot, read, seed=0):
    draws = np.random.default_rng(seed).standard_normal(clean.shape)
    return (clean + np.sqrt(shot * clean + read) * draws).astype(np.float32)


def blur(mosaic, cfa, noise=None, white_balance=None, *, dead=None, progress=None):
    """Restores by a normalised blur of each colour's live pixels."""
    live = cfa.colours(*mosaic.shape)[..., None] == np.arange(3)
    if dead is not None:
        live &= ~dead[..., None]
    width = (cfa.period / 2, cfa.period / 2, 0)
    weights = ndimage.gaussian_filter(live.astype(np.float32), width)
    if progress:
        progress(1, 1)
    return ndimage.gaussian_filter(live * mosaic[..., None], width) / weights


def libraw_srgb(path, **options):
    """LibRaw's development on [0, 1], with the camera's white balance and nothing automatic."""
    options = {
        "gamma": (2.4, 12.92),
        "demosaic_algorithm": rawpy.DemosaicAlgorithm.LINEAR,
    } | options
    with rawpy.imread(str(path)) as raw:
        pixels = raw.postprocess(
            use_camera_wb=True, no_auto_bright=True, adjust_maximum_thr=0, output_bps=16, **options
        )
    return pixels / 65535


def patch_means(picture, side=8):
    """(side, side, 3): the mean colours of a grid of patches."""
    bands = np.array_split(picture, side)
    return np.array([[p.mean(axis=(0, 1)) for p in np.array_split(b, side, 1)] for b in bands])
