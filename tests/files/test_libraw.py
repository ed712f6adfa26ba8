import numpy as np
import pytest

from jaxraw.files.libraw import read_camera_file
from jaxraw.files.tiff_tags import Reader
from tests import raw_samples as made


@pytest.mark.parametrize("cfa", ["rggb", "gbrg", "xtrans"])
@pytest.mark.parametrize(("top", "left"), [(0, 0), (1, 0), (2, 4), (2, 3), (5, 7)])
def test_pattern_and_black_follow_the_margins(tmp_path, cfa, top, left):
    """A DNG stands in for a camera's file, being the one kind that a test can write for LibRaw."""
    light = np.array([700, 1500, 2900])
    # LibRaw rounds a DNG's odd margins up without moving its black levels along.
    by_site = cfa != "xtrans" and top % 2 == left % 2 == 0
    black = 100 + by_site * np.array([[0, 10], [20, 30]])
    codes = made.sample(np.full((60, 60, 3), light), cfa) + np.tile(black, (30, 30))
    path = made.write_dng(
        tmp_path / "a.dng",
        np.pad(codes, ((top, 0), (left, 0))).astype(np.uint16),
        cfa,
        ActiveArea=made.shorts(top, left, top + 60, left + 60),
        BlackLevelRepeatDim=made.shorts(2, 2),
        BlackLevel=made.shorts(*black.ravel().tolist()),
    )
    with path.open("rb") as file:
        stored = read_camera_file(path, Reader(file))
    (tile,) = stored.black
    signal = stored.codes[:12, :12] - np.tile(tile, (12 // len(tile),) * 2)
    np.testing.assert_array_equal(signal, light[stored.cfa.colours(12, 12)])
