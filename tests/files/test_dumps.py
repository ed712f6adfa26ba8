import numpy as np
import pytest

from jaxraw import InputError, read_raw
from tests.raw_samples import sample, scene


def read(path, codes, bits, **options):
    given = {"size": codes.shape[::-1], "bits": bits, "cfa": "rggb", "black": 0} | options
    return read_raw(path, **given)


def pack_mipi(row, bits):
    """As the kernel's V4L2 manual draws it: the first pixel's low bits are the byte's lowest."""
    group, low = {10: 4, 12: 2}[bits], bits - 8
    row = row.tolist() + [0] * (-len(row) % group)
    packed = []
    for start in range(0, len(row), group):
        words = [format(code, f"0{bits}b") for code in row[start : start + group]]
        packed += [int(word[:8], 2) for word in words]
        packed.append(int("".join(word[-low:] for word in reversed(words)), 2))
    return bytes(packed)


@pytest.mark.parametrize("seed", range(24))
def test_every_layout_gives_back_its_pixels(tmp_path, seed):
    rng = np.random.default_rng(seed)
    bits, mipi = [(8, 0), (10, 0), (10, 1), (12, 1), (14, 0), (16, 0)][seed % 6]
    codes = rng.integers(0, 2**bits, rng.integers(16, 40, 2))
    order, padding = ["little", "big"][rng.integers(2)], bytes(int(rng.choice([0, 3, 5])))
    word = "u1" if bits == 8 else {"little": "<u2", "big": ">u2"}[order]
    rows = [pack_mipi(row, bits) if mipi else row.astype(word).tobytes() for row in codes]
    (tmp_path / "a.raw").write_bytes(padding.join(rows) + padding * (seed % 4 > 0))
    layout = {"stride": len(rows[0] + padding), "packing": "mipi" if mipi else "plain"}
    raw = read(
        tmp_path / "a.raw", codes, bits, black=16, byte_order=order, **layout if padding else {}
    )
    np.testing.assert_allclose(raw.mosaic, (codes - 16) / (2**bits - 17), atol=1e-6)
    assert raw.mosaic.dtype == np.float32


@pytest.mark.parametrize(
    ("save", "options", "cause"),
    [
        (lambda c: c.tobytes()[:-10], {}, "has 245,750 bytes"),
        (lambda c: np.pad(c, ((0, 0), (0, 8))).tobytes(), {}, "--stride 784"),
        (lambda c: c.tobytes(), {"stride": 384}, "in bytes"),
        (lambda c: c.byteswap().tobytes(), {}, "--byte-order big"),
        (lambda c: (c * 61).byteswap().tobytes(), {"bits": 16}, "--byte-order big"),
        (lambda c: (c << 6).tobytes(), {}, "--bits 16"),
        (lambda c: (c * 3).tobytes(), {}, "more than 10 bits"),
        (lambda c: c.tobytes(), {"size": (320, 384)}, "384x320"),
        (lambda c: c.tobytes(), {"size": (90000, 90000)}, "limit of 210 megapixels"),
        (lambda c: c.tobytes(), {"black": None, "cfa": None}, "needs --cfa and --black"),
        (lambda c: c.tobytes(), {"black": 2000}, "below the white"),
        (lambda c: c.tobytes(), {"bits": 7}, "8 to 16"),
        (lambda c: c.tobytes(), {"bits": 14, "packing": "mipi"}, "14-bit packing"),
        (lambda c: c.tobytes(), {"cfa": "rgbg"}, "unknown filter pattern"),
    ],
)
def test_a_wrong_description_is_refused_by_its_cause(tmp_path, save, options, cause):
    codes = np.rint(sample(scene(320, 384), "rggb") * 1023).astype("<u2")
    (tmp_path / "a.raw").write_bytes(save(codes))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.raw", codes, **{"bits": 10} | options)


@pytest.mark.parametrize("start", [b"\0\0", b"II"])
def test_a_camera_is_never_guessed_from_the_size(tmp_path, start):
    (tmp_path / "a.raw").write_bytes(start.ljust(1920 * 1080 * 2, b"\1"))
    with pytest.raises(InputError, match="headerless dump with --size"):
        read_raw(tmp_path / "a.raw")


@pytest.mark.parametrize(
    ("cfa", "black", "tile"),
    [
        ("grbg", (10, 20, 30), [[20, 10], [30, 20]]),
        ("grbg", (1, 2, 3, 4), [[1, 2], [3, 4]]),
        ("quad_rggb", (1, 2, 3, 4), np.kron([[1, 2], [3, 4]], np.ones((2, 2), int))),
    ],
)
def test_black_by_colour_or_by_site(tmp_path, cfa, black, tile):
    codes = np.tile(np.uint8(tile), (16, 16))
    codes.tofile(tmp_path / "a.raw")
    assert not read(tmp_path / "a.raw", codes, 8, cfa=cfa, black=black).mosaic.any()
