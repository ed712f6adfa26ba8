import numpy as np
import pytest

from jaxraw.data.batches import Feed, Source, turn


def read(index, rng):
    draw = rng.random()
    return [{"id": np.array([index, variant]), "draw": np.array(draw)} for variant in range(5)]


def feed(accumulation=1, seed=0):
    return Feed(Source(12, read), scenes=4, variants=5, accumulation=accumulation, seed=seed)


def test_an_epoch_holds_each_scene_once_in_an_order_that_depends_on_epoch_and_seed():
    def epoch(number, seed):
        steps = range(3 * number, 3 * number + 3)
        return np.ravel([feed(seed=seed).batch(step)["id"][0, ::5, 0] for step in steps]).tolist()

    assert sorted(epoch(0, 0)) == sorted(epoch(1, 0)) == list(range(12))
    assert epoch(0, 0) != epoch(1, 0)
    assert epoch(0, 0) != epoch(0, 1)


def test_a_stream_started_late_continues_the_same_batches():
    np.testing.assert_equal(
        list(feed().stream(4, 7, 1, 0, 1)), list(feed().stream(0, 7, 1, 0, 1))[4:]
    )


@pytest.mark.parametrize("accumulation", [1, 2])
@pytest.mark.parametrize(("devices", "processes"), [(8, 1), (8, 2), (4, 4)])
def test_processes_share_out_the_same_rows_with_padding_masked(accumulation, devices, processes):
    shares = [feed(accumulation).batch(5, devices, p, processes) for p in range(processes)]
    joined = {key: np.concatenate([share[key] for share in shares], 1) for key in shares[0]}
    assert joined["valid"].shape[1] % devices == 0
    valid = {key: value[joined["valid"]] for key, value in joined.items()}
    np.testing.assert_equal(valid, {key: value[0] for key, value in feed().batch(5).items()})


def test_there_are_eight_different_turns():
    image = np.arange(4).reshape(2, 2, 1)
    assert len({turn(image, symmetry).tobytes() for symmetry in range(8)}) == 8
