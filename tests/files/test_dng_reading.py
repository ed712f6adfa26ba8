import struct

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from scipy.interpolate import RegularGridInterpolator

from jaxraw import InputError, read_raw
from tests import raw_samples as made
from tests.raw_samples import area, fractions, gain_map, opcode_list, scene_codes, shorts

SHAPE = (64, 96)


@pytest.fixture
def read(tmp_path):
    def write_and_read(codes=None, *arguments, **tags):
        codes = scene_codes() if codes is None else codes
        return read_raw(made.write_dng(tmp_path / "a.dng", codes, *arguments, **tags))

    return write_and_read


@pytest.mark.parametrize("cfa", ["gbrg", "quad_grbg", "nona_rggb", "xtrans"])
@pytest.mark.parametrize(("top", "left"), [(0, 0), (3, 5), (2, 1)])
def test_pattern_and_black_start_at_the_active_area(read, cfa, top, left):
    signal = scene_codes(cfa=cfa).astype(int) - 400
    black, by_row = np.array([[500, 510], [520, 530]]), np.arange(64) % 5
    stored = signal + np.tile(black, (32, 48)) + by_row[:, None]
    raw = read(
        np.pad(stored, ((top, 2), (left, 3))).astype(np.uint16),
        cfa,
        ActiveArea=shorts(top, left, top + 64, left + 96),
        BlackLevelRepeatDim=shorts(2, 2),
        BlackLevel=fractions(black),
        BlackLevelDeltaV=fractions(by_row, signed=True),
    )
    assert raw.cfa.name == cfa
    assert raw.mosaic.min() < 0
    np.testing.assert_allclose(raw.mosaic, signal / (4000 - 534), atol=1e-6)


def test_quad_data_labelled_as_two_by_two(read, tmp_path):
    raw = read(scene_codes(cfa="quad_grbg"), "grbg")
    assert raw.cfa.name == "quad_grbg"
    assert "the file says grbg" in raw.sources["cfa"]
    assert read_raw(tmp_path / "a.dng", cfa="grbg").cfa.name == "grbg"


def test_a_linearisation_table_is_applied_as_libraw_does(read, tmp_path):
    table = (np.arange(256) ** 2 // 17).tolist()
    codes = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)
    raw = read(codes, LinearizationTable=shorts(*table))
    with rawpy.imread(str(tmp_path / "a.dng")) as other:
        np.testing.assert_allclose(raw.mosaic, other.raw_image / 4000, atol=1e-6)


def test_floating_point_and_big_endian_files(read):
    floats = (scene_codes() / 1000).astype(np.float16)
    np.testing.assert_array_equal(read(floats, WhiteLevel=None).mosaic, floats)
    raw = read(tiff={"byteorder": ">", "tile": (32, 32)})
    np.testing.assert_allclose(raw.mosaic, scene_codes() / 4000, atol=1e-6)
    np.testing.assert_allclose(raw.white_balance, (2, 1, 1.6))


@pytest.mark.parametrize("components", [1, 2])
def test_lossless_jpeg_tiles_as_adobe_writes_them(tmp_path, components):
    codes = scene_codes(64, 80)
    padded = np.pad(codes, ((0, 0), (0, 16)))
    tiles = (
        imagecodecs.jpeg8_encode(
            padded[y : y + 32, x : x + 32].reshape(32, -1, components).copy(),
            lossless=True,
            bitspersample=16,
        )
        for y in (0, 32)
        for x in (0, 32, 64)
    )
    layout = {"shape": codes.shape, "dtype": "u2", "tile": (32, 32), "compression": "jpegxl"}
    path = made.write_dng(tmp_path / "a.dng", tiles, tiff=layout)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(7)
    with rawpy.imread(str(path)) as other:
        np.testing.assert_array_equal(other.raw_image, codes)
    np.testing.assert_allclose(read_raw(path).mosaic, codes / 4000, atol=1e-6)


def test_white_balance_stated_as_a_chromaticity(read):
    raw = read(AsShotNeutral=None, AsShotWhiteXY=fractions([0.3127, 0.3290]))
    neutral = made.XYZ_TO_CAMERA @ [0.9505, 1, 1.089]
    np.testing.assert_allclose(raw.white_balance, neutral[1] / neutral, rtol=1e-3)


def test_listed_bad_pixels_are_mapped(read):
    codes = scene_codes()
    codes[40, 41] = 0
    listed = struct.pack(">9i", 0, 1, 1, 5, 7, 10, 20, 12, 21)
    opcodes = opcode_list((4, struct.pack(">2I", 0, 0)), (5, listed))
    raw = read(codes, OpcodeList1=opcodes, ActiveArea=shorts(2, 2, 64, 96))
    assert (np.argwhere(raw.dead) + 2).tolist() == [[5, 7], [10, 20], [11, 20], [40, 41]]


def test_pointwise_opcodes_are_applied_in_order(read):
    by_row, by_column = np.linspace(0, 0.01, 32), np.linspace(1, 1.1, 96)
    table = np.arange(65536) // 2
    raw = read(
        OpcodeList2=opcode_list(
            (7, area(SHAPE) + struct.pack(">I", 65536) + table.astype(">u2").tobytes()),
            (8, area(SHAPE) + struct.pack(">I3d", 2, 0.01, 0.5, 0.25)),
            (10, area(SHAPE, 1, 0, 2) + struct.pack(">I32f", 32, *by_row)),
            (13, area(SHAPE) + struct.pack(">I96f", 96, *by_column)),
        )
    )
    x = scene_codes() / 8000
    expected = 0.01 + 0.5 * x + 0.25 * x**2
    expected[1::2, ::2] += by_row[:, None]
    np.testing.assert_allclose(raw.mosaic, expected * by_column, atol=2e-5)


def interpolated(grid):
    centres = np.stack(np.meshgrid(*((np.arange(n) + 0.5) / n for n in SHAPE), indexing="ij"), -1)
    return RegularGridInterpolator([np.linspace(0, 1, n) for n in grid.shape[:2]], grid)(centres)


@pytest.mark.parametrize("stored", ["grbg", "quad_grbg"])
def test_gain_maps_go_to_their_colours_and_leave_the_mosaic_alone(read, stored):
    rng = np.random.default_rng(0)
    grids, for_rgb = rng.uniform(1, 2, (2, 2, 4, 5)), rng.uniform(1, 2, (3, 2, 3))
    sites = [gain_map(SHAPE, grids[site], *site, pitch=2) for site in np.ndindex(2, 2)]
    codes = scene_codes(cfa=stored)
    raw = read(
        codes,
        "grbg",
        OpcodeList2=opcode_list(*sites),
        OpcodeList3=opcode_list(gain_map(SHAPE, for_rgb)),
    )
    np.testing.assert_allclose(raw.mosaic, codes / 4000, atol=1e-6)
    colours = np.stack([grids[0, 1], (grids[0, 0] + grids[1, 1]) / 2, grids[1, 0]], -1)
    gains = np.ones((50, 60, 3), np.float32)
    raw.shading.apply(gains, 14, 36)
    expected = interpolated(colours) * interpolated(for_rgb)
    np.testing.assert_allclose(gains, expected[14:, 36:], rtol=1e-5)
    assert raw.shading.peak >= expected.max()


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"CFAPlaneColor": ("B", 4, (3, 4, 5, 1))}, "CMYG"),
        ({"CFAPattern": ("B", 4, (0, 1, 2, 1))}, "rg/bg"),
        ({"OpcodeList2": opcode_list((99, b""))}, "opcode 99"),
        ({"OpcodeList2": opcode_list((9, bytes(20)))}, "damaged"),
        ({"OpcodeList2": opcode_list(gain_map(SHAPE, [[np.nan]]))}, "gain map"),
        ({"ActiveArea": shorts(0, 0, 64, 200)}, "active area"),
    ],
)
def test_what_cannot_be_honoured_is_refused(read, tags, cause):
    with pytest.raises(InputError, match=cause):
        read(**tags)


def test_an_optional_opcode_that_is_unknown_is_skipped(read):
    raw = read(OpcodeList2=opcode_list((99, b""), flags=1))
    np.testing.assert_allclose(raw.mosaic, scene_codes() / 4000, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Compression": 9}, "compression .number 9."),
        ({"ImageWidth": 60000, "ImageLength": 60000}, "limit"),
    ],
)
def test_the_header_alone_is_enough_to_refuse(tmp_path, changes, cause):
    path = made.write_dng(tmp_path / "a.dng", scene_codes())
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in changes.items():
            tiff.pages.first.tags[name].overwrite(value)
    with pytest.raises(InputError, match=cause):
        read_raw(path)
