import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import jax
from jaxraw.ops import devices
jax.jit(abs)(1.0)  # JAX has already looked for a cache
devices.prepare()
jax.monitoring.register_event_listener(lambda event, **_: print(event))
print(devices.compiled(lambda x: 3 * x)(2.0))
"""
FULL_DISK = """
import pathlib, warnings
warnings.simplefilter("ignore")
write = pathlib.Path.write_bytes
pathlib.Path.write_bytes = lambda path, code: write(path, code[:100]) / 0
"""


def run(before="", **settings):
    environment = {k: v for k, v in os.environ.items() if "COMPILATION_CACHE" not in k}
    environment |= {name: str(value) for name, value in settings.items()}
    command = [sys.executable, "-W", "error::UserWarning", "-c", before + PROGRAM]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.endswith("6.0\n")
    return result.stdout


def test_a_second_process_compiles_nothing(tmp_path):
    assert "cache_misses" in run(JAXRAW_CACHE=tmp_path)
    second = run(JAXRAW_CACHE=tmp_path)
    assert "cache_hits" in second
    assert "cache_misses" not in second
    assert (tmp_path / "compiled").stat().st_mode & 0o077 == 0


def test_a_write_that_is_cut_short_leaves_no_entry(tmp_path):
    run(FULL_DISK, JAXRAW_CACHE=tmp_path)
    assert list((tmp_path / "compiled").iterdir()) == []
    assert "cache_misses" in run(JAXRAW_CACHE=tmp_path)


def test_the_users_own_cache_is_left_alone(tmp_path):
    run(JAXRAW_CACHE=tmp_path / "ours", JAX_COMPILATION_CACHE_DIR=tmp_path / "theirs")
    assert not (tmp_path / "ours").exists()


def test_work_goes_on_where_no_cache_can_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert "cache_misses" not in run(JAXRAW_CACHE=tmp_path / "file")


def test_the_oldest_code_goes_when_there_is_too_much(tmp_path):
    (tmp_path / "compiled").mkdir()
    for age, name in enumerate(("new", "old")):
        with (tmp_path / "compiled" / name).open("wb") as file:
            file.truncate(600 << 20)
        os.utime(file.name, (1000 - age, 1000 - age))
    run(JAXRAW_CACHE=tmp_path)
    assert (tmp_path / "compiled/new").exists()
    assert not (tmp_path / "compiled/old").exists()


HOLES = """
import jax
from jaxraw.ops import devices, memory
devices.prepare()
libc = memory._libc()
blocks = [libc.malloc(5000 + index) for index in range(20000)]
for block in blocks[::2]:
    libc.free(memory.ctypes.c_void_p(block))
libc.malloc(100000)  # has glibc sort them
print(len(memory._hole_sizes(libc)))
jax.jit(abs)(1.0)
print(len(memory._hole_sizes(libc)))
memory.release_freed(None)
libc.malloc(100000)
print(len(memory._hole_sizes(libc)))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's allocator")
def test_holes_in_the_heap_are_filled_after_compiling_and_opened_for_a_huge_job():
    printed = subprocess.check_output([sys.executable, "-c", HOLES], text=True)
    before, filled, opened = map(int, printed.split())
    assert filled < 1000 < 5000 < min(before, opened)
