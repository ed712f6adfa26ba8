"""Cameras' own formats, read through LibRaw."""

import io
from pathlib import Path

import numpy as np
import rawpy
from tifffile import DATATYPE

from jaxraw.errors import InputError
from jaxraw.files.metadata import Metadata
from jaxraw.files.raw_record import (
    MAX_PIXELS,
    Box,
    Stored,
    check_size,
    foreign_filter,
    no_mosaic,
    pattern_of,
)
from jaxraw.files.tiff_tags import Directory, Reader

_MAX_BYTES = 4 * MAX_PIXELS
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's number for each of LibRaw's
_PICTURES = (b"\xff\xd8\xff", b"\x89PNG")
_EXIF = b"Exif\0\0"


def _identify(content: bytes) -> rawpy.RawPy | None:
    try:
        return rawpy.imread(io.BytesIO(content))
    except rawpy.LibRawError:
        return None


def _open(path: Path) -> rawpy.RawPy:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"not a raw file: it is past the limit of {_MAX_BYTES // 10**6} MB")
    content = path.read_bytes()
    # LibRaw takes a headerless file for whichever camera makes files of that size. If zeros of
    # this size pass for a camera's, the file must be recognised at another size as well.
    guessed = _identify(bytes(len(content))) and not _identify(content + b"\0")
    if not guessed and (raw := _identify(content)):
        return raw
    if content.startswith(_PICTURES):
        raise InputError("this is an ordinary picture, not a raw file")
    raise InputError(
        "not a raw file that LibRaw knows, or a truncated one; "
        "describe a headerless dump with --size, --bits, --cfa and --black"
    )


def _unpack(raw: rawpy.RawPy) -> None:
    try:
        raw.unpack()
    except rawpy.LibRawFileUnsupportedError as error:
        raise InputError(
            "LibRaw cannot decode its compression; convert it with Adobe DNG Converter"
        ) from error
    except rawpy.LibRawError as error:
        raise InputError("the file is truncated or damaged") from error


def _sites(raw: rawpy.RawPy) -> np.ndarray:
    """LibRaw's colour index over one tile, from the corner of the visible area."""
    sizes = raw.sizes
    if raw.raw_type != rawpy.RawType.Flat or raw.num_colors == 1:
        raise no_mosaic(raw.num_colors)
    if raw.color_desc != b"RGBG":
        raise foreign_filter(raw.color_desc.decode(errors="replace"))
    if raw.raw_image_visible.shape != (sizes.height, sizes.width):
        raise foreign_filter("diagonal (Super CCD)")
    # rawpy's own pattern starts in the margins, where LibRaw's X-Trans colours are wrong.
    side = len(np.asarray(raw.raw_pattern))
    places = np.argwhere(np.ones((side, side))) + np.array([sizes.top_margin, sizes.left_margin])
    return np.reshape([raw.raw_color(*place) for place in places.tolist()], (side, side))


def _white(raw: rawpy.RawPy) -> float:
    """The lowest level at which a channel stops responding: above it, white turns violet."""
    black = max(raw.black_level_per_channel)
    lowest = min(raw.camera_white_level_per_channel or [raw.white_level])
    # A few makers state that level at another bit depth than the pixels'.
    return lowest if (black + raw.white_level) / 2 < lowest < raw.white_level else raw.white_level


def _preview_tags(raw: rawpy.RawPy) -> Reader:
    """The EXIF block of the JPEG preview. LibRaw makes one for previews that have none."""
    try:
        preview = raw.extract_thumb().data
    except (rawpy.LibRawError, NotImplementedError):
        preview = b""
    return Reader(io.BytesIO(preview.partition(_EXIF)[2] if isinstance(preview, bytes) else b""))


def _metadata(raw: rawpy.RawPy, reader: Reader) -> Metadata:
    """The file's own tags, and LibRaw's reading of any that are kept in a maker's format."""
    shot, lens, extra = raw.other, raw.lens, Directory()
    for name, kind, value in (
        ("ExposureTime", DATATYPE.RATIONAL, shot.shutter_speed),
        ("FNumber", DATATYPE.RATIONAL, shot.aperture),
        ("FocalLength", DATATYPE.RATIONAL, shot.focal_length),
        ("ISOSpeedRatings", DATATYPE.SHORT, min(shot.iso_speed, 65535)),
    ):
        if 0 < value < np.inf:
            extra.put(name, kind, value)
    if shot.timestamp.year > 1970:
        extra.put("DateTimeOriginal", DATATYPE.ASCII, f"{shot.timestamp:%Y:%m:%d %H:%M:%S}")
    if lens.model:
        extra.put("LensModel", DATATYPE.ASCII, lens.model)
    metadata = Metadata.of(reader if reader.first.has("Make") else _preview_tags(raw))
    metadata.exif.update(extra | metadata.exif)
    if raw.sizes.pixel_aspect != 1:
        stretch = np.maximum((raw.sizes.pixel_aspect, 1 / raw.sizes.pixel_aspect), 1)
        metadata.image.put("DefaultScale", DATATYPE.RATIONAL, stretch)
    return metadata


def read_camera_file(path: Path, reader: Reader) -> Stored:
    with _open(path) as raw:
        check_size(raw.sizes.height, raw.sizes.width)
        _unpack(raw)
        sites, sizes = _sites(raw), raw.sizes
        gains = np.array(raw.camera_whitebalance[:3])
        matrices = (raw.rgb_xyz_matrix[:3], raw.color_matrix[:, :3])
        left, top = sizes.crop_left_margin, sizes.crop_top_margin
        return Stored(
            kind="camera raw, read by LibRaw",
            codes=raw.raw_image_visible.copy(),
            cfa=pattern_of(np.array([0, 1, 2, 1])[sites]),
            black=(np.array(raw.black_level_per_channel, float)[sites],),
            white=_white(raw),
            white_balance=gains if (gains > 0).all() else None,
            matrix=next((matrix.astype(float) for matrix in matrices if matrix.any()), None),
            orientation=_ORIENTATIONS[sizes.flip % 8],
            crop=Box(
                left - sizes.left_margin,
                top - sizes.top_margin,
                sizes.crop_width,
                sizes.crop_height,
            ),
            metadata=_metadata(raw, reader),
        )
