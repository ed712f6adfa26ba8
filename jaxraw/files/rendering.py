"""Linear camera RGB to an sRGB picture: white balance, matrix and sRGB's curve, and no more."""

import functools
import io
from pathlib import Path

import numpy as np
from PIL import Image
from tifffile import DATATYPE, PHOTOMETRIC

from jaxraw.errors import InputError
from jaxraw.files.metadata import DESCRIPTIVE, Metadata
from jaxraw.files.pictures import upright
from jaxraw.files.raw_record import Raw
from jaxraw.files.strips import strips
from jaxraw.files.tiff_tags import Directory, Writer

_PILLOW_OPTIONS: dict[str, dict[str, int]] = {
    ".jpg": {"quality": 95, "subsampling": 0},
    ".jpeg": {"quality": 95, "subsampling": 0},
    ".png": {"compress_level": 1},  # several times faster than the default, and a tenth larger
}
SUFFIXES = (*_PILLOW_OPTIONS, ".tif", ".tiff")
_STEPS = 2**18  # of linear light, which is 3 of 65,535 at the steep foot of the curve
_JPEG_MAX_SIDE, _JPEG_MAX_EXIF = 65_500, 65_000


@functools.cache
def _curve(dtype: np.dtype) -> np.ndarray:
    linear = np.linspace(0, 1, _STEPS + 1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(encoded * np.iinfo(dtype).max).astype(dtype)


def to_srgb(
    rgb: np.ndarray, raw: Raw, dtype: type[np.unsignedinteger] = np.uint8, exposure: float = 0.0
) -> np.ndarray:
    """Any (H, W, 3) camera RGB from `raw`, as sRGB integers, brightened by `exposure` stops."""
    brightness = 2 ** (exposure + raw.metadata.main.numbers("BaselineExposure", 0)[0])
    gains = np.tile(raw.white_balance / raw.white_balance.min(), rgb.shape[1]).astype(np.float32)
    matrix = (raw.matrix.T * brightness * _STEPS).astype(np.float32)
    pixels = np.empty(rgb.shape, dtype)
    for rows in strips(*rgb.shape[:2]):
        balanced = rgb[rows].reshape(-1, len(gains)) * gains
        # Cutting all three where the first of them clips keeps burnt highlights white.
        steps = np.minimum(balanced, 1, out=balanced).reshape(-1, 3) @ matrix + 0.5
        encoded = _curve(pixels.dtype).take(steps.astype(np.int32), mode="clip")
        pixels[rows] = encoded.reshape(pixels[rows].shape)
    return pixels


def develop(rgb: np.ndarray, raw: Raw, suffix: str, exposure: float = 0.0) -> np.ndarray:
    """Camera RGB as it is to be seen: sRGB at the depth of a `suffix` file, square, upright."""
    pixels = to_srgb(
        rgb, raw, np.uint8 if suffix.lower() in _PILLOW_OPTIONS else np.uint16, exposure
    )
    scale = raw.metadata.image.numbers("DefaultScale", (1, 1))[::-1]
    if scale.min() > 0 and scale.max() > 1.01 * scale.min():
        from skimage.transform import rescale  # slow to import, and few cameras need it

        wide = rescale(pixels, scale / scale.min(), channel_axis=-1, preserve_range=True)
        pixels = np.rint(wide).astype(pixels.dtype)
    return upright(pixels, raw.orientation)


def _description(writer: Writer, metadata: Metadata) -> Directory:
    return Directory(metadata.main.only(DESCRIPTIVE) | metadata.add_exif(writer))


def write_picture(path: Path, pixels: np.ndarray, metadata: Metadata) -> None:
    """Writes what `develop` returned, with the camera's EXIF, in the format that `path` names."""
    metadata = Metadata(metadata.main, exif=Directory(metadata.exif), gps=metadata.gps)
    metadata.exif.put("ColorSpace", DATATYPE.SHORT, 1)  # sRGB
    suffix = path.suffix.lower()
    if suffix not in _PILLOW_OPTIONS:
        with path.open("wb") as file:
            writer = Writer(file)
            bands = (pixels[rows] for rows in strips(*pixels.shape[:2]))
            image = writer.add_image(bands, PHOTOMETRIC.RGB)
            writer.finish(Directory(image | _description(writer, metadata)))
        return
    block = io.BytesIO()
    writer = Writer(block)
    writer.finish(_description(writer, metadata))
    exif = b"Exif\0\0" + block.getvalue()
    if suffix != ".png" and (max(pixels.shape) > _JPEG_MAX_SIDE or len(exif) > _JPEG_MAX_EXIF):
        raise InputError("the picture or its EXIF is too large for a JPEG; write a PNG or TIFF")
    Image.fromarray(pixels).save(path, None, exif=exif, **_PILLOW_OPTIONS[suffix])
