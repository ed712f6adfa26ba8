import collections
import os
import pickle

import numpy as np
import pytest

from jaxraw.errors import InputError
from jaxraw.files.pickles import read_pickle


def written(tmp_path, data):
    path = tmp_path / "value.pkl"
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_any_plain_array_comes_back_exactly(tmp_path, protocol):
    rng = np.random.default_rng(protocol)
    arrays = [
        rng.uniform(0, 100, rng.integers(0, 4, rng.integers(4)).tolist()).astype(kind, order=order)
        for kind in ("<f4", ">f8", "<u2", ">i4", "?")
        for order in "CF"
    ]
    loaded = read_pickle(written(tmp_path, pickle.dumps(arrays, protocol)))
    for found, expected in zip(loaded, pickle.loads(pickle.dumps(arrays, protocol)), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("protocol", [2, 4])
def test_containers_and_scalars_come_back(tmp_path, protocol):
    value = collections.OrderedDict(a=[np.float32(0.5), np.str_("é")], b=({1}, None, b"\xff"))
    assert read_pickle(written(tmp_path, pickle.dumps(value, protocol))) == value


def test_reads_what_numpy_1_wrote(tmp_path):
    old = pickle.dumps(np.eye(2), 2).replace(b"numpy._core", b"numpy.core")
    assert b"numpy.core" in old
    np.testing.assert_array_equal(read_pickle(written(tmp_path, old)), np.eye(2))


def test_a_call_is_refused_and_not_made(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match=r"value\.pkl.*unsafe.*mkdir"):
        read_pickle(written(tmp_path, pickle.dumps({"a": MakesFolder()})))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("array", [np.array([1, None]), np.zeros(2, [("a", "O")])])
def test_arrays_of_objects_are_refused(tmp_path, array):
    with pytest.raises(InputError, match="holds an array of"):
        read_pickle(written(tmp_path, pickle.dumps(array)))


def test_every_truncation_gives_one_line(tmp_path):
    whole = pickle.dumps({"a": np.eye(2)})
    for length in range(len(whole)):
        with pytest.raises(InputError, match=r"\A[^\n]*value\.pkl[^\n]*\Z"):
            read_pickle(written(tmp_path, whole[:length]))
