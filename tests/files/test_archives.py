import io
import tarfile

import numpy as np
import pytest

from jaxraw.errors import InputError
from jaxraw.files.archives import find_parts, unpack


def tar_bytes(files, mode="w:gz"):
    whole = io.BytesIO()
    with tarfile.open(fileobj=whole, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return whole.getvalue()


def write_parts(folder, data, cuts):
    for letter, start, stop in zip("abcdefgh", [0, *cuts], [*cuts, None], strict=False):
        (folder / f"x.tar.gz.a{letter}").write_bytes(data[start:stop])
    return folder / "x.tar.gz"


@pytest.fixture
def noise():
    return {"a/b.raw": np.random.default_rng(0).bytes(30_000)}


@pytest.mark.parametrize("seed", range(6))
def test_parts_cut_anywhere_unpack_to_the_same_files(tmp_path, seed):
    rng = np.random.default_rng(seed)
    files = {f"./d{n % 2}/{'é' * 60}{n}": rng.bytes(int(rng.integers(5000))) for n in range(5)}
    data = tar_bytes(files, "w:gz" if seed % 2 else "w")
    archive = write_parts(tmp_path, data, sorted(rng.integers(2, len(data), seed)))
    unpack(find_parts(archive), tmp_path / "out")
    assert {name: (tmp_path / "out" / name).read_bytes() for name in files} == files


def test_a_whole_archive_is_its_only_part_and_an_absent_one_has_none(tmp_path):
    assert find_parts(tmp_path / "x.tar") == []
    (tmp_path / "x.tar").touch()
    assert find_parts(tmp_path / "x.tar") == [tmp_path / "x.tar"]


@pytest.mark.parametrize(
    ("part", "message"),
    [("aa", r"gz\.aa is missing"), ("ab", r"gz\.ab is missing"), ("ac", r"gz\.ab ends early")],
)
def test_a_missing_part_is_named(tmp_path, noise, part, message):
    archive = write_parts(tmp_path, tar_bytes(noise), [10_000, 20_000])
    (tmp_path / f"x.tar.gz.{part}").unlink()
    with pytest.raises(InputError, match=message):
        unpack(find_parts(archive), tmp_path / "out")


def test_a_flipped_bit_fails_the_checksum(tmp_path, noise):
    data = bytearray(tar_bytes(noise))
    data[15_000] ^= 1
    with pytest.raises(InputError, match="cannot be unpacked"):
        unpack(find_parts(write_parts(tmp_path, data, [])), tmp_path / "out")


def test_a_truncated_plain_archive_is_named(tmp_path, noise):
    (tmp_path / "x.tar").write_bytes(tar_bytes(noise, "w")[:9000])
    with pytest.raises(InputError, match=r"x\.tar cannot be unpacked"):
        unpack([tmp_path / "x.tar"], tmp_path / "out")


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "{}/escaped"])
def test_nothing_is_written_outside_the_folder(tmp_path, name):
    (tmp_path / "x.tar").write_bytes(tar_bytes({name.format(tmp_path): b"!"}))
    with pytest.raises(InputError, match="points outside"):
        unpack([tmp_path / "x.tar"], tmp_path / "out")
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_and_devices_are_refused(tmp_path, kind):
    member = tarfile.TarInfo("link")
    member.type, member.linkname = kind, ".."
    with tarfile.open(tmp_path / "x.tar", "w") as archive:
        archive.addfile(member)
    with pytest.raises(InputError, match="not a file"):
        unpack([tmp_path / "x.tar"], tmp_path / "out")
