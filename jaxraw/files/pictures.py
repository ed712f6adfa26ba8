"""Ordinary pictures in, upright and as RGB."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from jaxraw.errors import InputError

SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
_FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")  # Pillow's others include some that run programs
_PLAIN_TIFF = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.MINISBLACK)
_TIFF_MAGIC = (b"II", b"MM")


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turns (H, W, ...) pixels as their EXIF orientation (1 to 8) asks."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, IndexError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}") from error


def _is_deep_tiff(path: Path) -> bool:
    """Pillow would cut these to 8 bits, or not open them."""
    with path.open("rb") as file:
        if file.read(2) not in _TIFF_MAGIC:
            return False
    with tifffile.TiffFile(path) as tiff:
        return tiff.pages.first.bitspersample > 8 and tiff.pages.first.photometric in _PLAIN_TIFF


def count_pixels(path: Path) -> int:
    """Height times width, from the header alone."""
    with _naming(path):
        if _is_deep_tiff(path):
            with tifffile.TiffFile(path) as tiff:
                return tiff.pages.first.imagelength * tiff.pages.first.imagewidth
        with Image.open(path, formats=_FORMATS) as image:
            return image.height * image.width


def _decode(path: Path) -> np.ndarray:
    if _is_deep_tiff(path):
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray()
            return upright(pixels, page.tags.valueof("Orientation", 1))
    with Image.open(path, formats=_FORMATS) as image:
        if image.format == "PNG":  # again for the sake of 16 bits
            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = np.asarray(image.convert("RGB"))
        return upright(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))


def read_picture(path: Path) -> np.ndarray:
    """(H, W, 3) pixels at the file's own depth. Grey is repeated, and alpha is dropped."""
    with _naming(path):
        pixels = np.atleast_3d(_decode(path))
    if not np.isfinite(pixels).all():
        raise InputError(f"{path} holds NaN or infinite values")
    return pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., :1].repeat(3, axis=-1)
