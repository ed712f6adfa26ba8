import json
import shutil
import tracemalloc

import numpy as np
import pytest

import jaxraw
from jaxraw import storage
from jaxraw.data import captures
from jaxraw.data.real_pairs import open_cameras
from jaxraw.errors import InputError
from tests.pair_samples import BLACK, WHITE, codes, mosaic, write, write_camera, write_sidd


@pytest.mark.parametrize("cfa", ["grbg", "quad_rggb", "xtrans"])
def test_whole_mosaics_are_the_files_own(tmp_path, cfa):
    (camera,) = open_cameras(write_camera(tmp_path / "sony", "ab", cfa, noise=0.05))
    for pair in camera.pairs:
        for capture in (pair.noisy, pair.clean):
            raw = jaxraw.read_raw(capture.path)
            np.testing.assert_allclose(capture.mosaic(), raw.mosaic, atol=1.6e-5)
            np.testing.assert_array_equal(capture.mosaic(3, 5, 7, 9), capture.mosaic()[3:10, 5:14])
            np.testing.assert_allclose(capture.noise, raw.noise)
            assert capture.cfa.name == cfa
        assert pair.noisy.mosaic().min() < 0


@pytest.mark.parametrize("suffix", [".raw", ".npy"])
def test_a_profile_describes_dumps_and_arrays(tmp_path, suffix):
    for role, noise in (("noisy", 0.02), ("clean", 0)):
        (tmp_path / role).mkdir()
        for scene in "ab":
            values, path = (
                codes(mosaic(scene, "quad_bggr", noise)),
                tmp_path / role / (scene + suffix),
            )
            values.tofile(path) if suffix == ".raw" else np.save(path, values)
    with pytest.raises(InputError, match=r"a sensor\.json in the camera's folder"):
        open_cameras(tmp_path)
    profile = {"size": "60x48", "bits": 12, "cfa": "quad_bggr", "black": BLACK, "white": WHITE}
    found = []
    for gains in ([2, 1, 1.5], [2.25, 1, 1.5]):
        (tmp_path / "sensor.json").write_text(json.dumps(profile | {"white_balance": gains}))
        (camera,) = open_cameras(tmp_path)
        clean = camera.test[0].clean
        np.testing.assert_allclose(clean.mosaic(), mosaic(clean.path.stem, "quad_bggr"), atol=2e-4)
        assert clean.white_balance.tolist() == gains
        found.append(camera.fingerprint)
    assert found[0] != found[1]


@pytest.mark.parametrize(("prefix", "nested"), [(False, False), (True, False), (True, True)])
def test_sidd_gives_a_sensor_per_phone_and_splits_by_scene(tmp_path, prefix, nested):
    patterns = {"IP": "rggb", "S6": "grbg"}
    for number, (phone, scene) in enumerate((p, s) for p in patterns for s in (1, 1, 2, 2)):
        instance = f"{number:04d}_{scene:03d}_{phone}_00100_00060_3200_L"
        write_sidd(tmp_path / "Data", instance, patterns[phone], prefix, nested)
    cameras = open_cameras(tmp_path)
    assert [camera.name for camera in cameras] == ["IP", "S6"]
    dng = jaxraw.read_raw(write(tmp_path / "same_tags.dng", mosaic("a")))
    for camera in cameras:
        assert (len(camera.train), len(camera.test), camera.left_out) == (2, 2, [])
        assert {pair.scene for pair in camera.test} == {cameras[0].test[0].scene}
        clean = camera.test[0].clean
        instance = clean.path.relative_to(tmp_path).parts[1]
        assert clean.cfa.name == patterns[camera.name]
        np.testing.assert_allclose(clean.mosaic(), mosaic(instance, clean.cfa), atol=2e-5)
        np.testing.assert_allclose(clean.white_balance, dng.white_balance)
        np.testing.assert_allclose(clean.matrix, dng.matrix, atol=1e-6)
    clean.path.write_bytes(clean.path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"GT_RAW_010\.MAT cannot be read as a SIDD mosaic"):
        open_cameras(tmp_path)


@pytest.mark.parametrize(
    ("values", "cfa", "message"),
    [
        (mosaic("sonyb", shape=(48, 48)), "rggb", r"differ in size \(48x48 and 60x48\)"),
        (mosaic("sonyb", "bggr"), "bggr", r"differ in pattern \(bggr and rggb\)"),
        (mosaic("sonyb", noise=0.02) * 2 ** (1 / 3), "rggb", "differ in exposure"),
        (mosaic("sonyb", noise=0.02) / 100, "rggb", "differ in exposure"),
        (mosaic("elsewhere", noise=0.02), "rggb", "show different pictures"),
    ],
)
def test_a_bad_pair_is_named(tmp_path, values, cfa, message):
    write(write_camera(tmp_path / "sony", "ab") / "noisy/b.dng", values, cfa)
    with pytest.raises(InputError, match=rf"^\S*noisy/b\.dng and \S*clean/b\.dng {message}[^;]*$"):
        open_cameras(tmp_path)


def test_flicker_banding_and_noise_clipped_at_black_are_no_fault(tmp_path):
    rng = np.random.default_rng(0)
    for scene in "abcdefgh":
        clean = mosaic(scene, shape=(96, 120)) * 10 ** rng.uniform(-2.5, 0.3)
        deviation = 10 ** rng.uniform(-2.5, -1)
        noise = rng.normal(0, deviation, clean.shape) + rng.normal(0, deviation / 3, (96, 1))
        write(tmp_path / f"{scene}_gt.dng", clean)
        write(tmp_path / f"{scene}_noisy.dng", (clean * rng.uniform(0.92, 1.08) + noise).clip(0))
    assert len(open_cameras(tmp_path)[0].pairs) == 8


def test_a_file_without_a_partner_is_named_and_left_out(tmp_path, caplog):
    (write_camera(tmp_path / "sony", "abc") / "clean/b.dng").unlink()
    (camera,) = open_cameras(tmp_path)
    assert (len(camera.pairs), camera.describe()["left_out"]) == (2, ["sony/noisy/b.dng"])
    assert "sony/noisy/b.dng" in caplog.text


def test_copies_of_a_clean_file_are_one_scene(tmp_path):
    folder = write_camera(tmp_path / "sony", "a")
    for role in ("noisy", "clean"):
        shutil.copy(folder / role / "a.dng", folder / role / "copy.dng")
    with pytest.raises(InputError, match=r"sony .* has one scene"):
        open_cameras(folder)


def test_a_users_own_split_is_kept_though_its_names_repeat(tmp_path):
    for side in ("train", "test"):
        write_camera(tmp_path / "sony" / side, "12")
    (camera,) = open_cameras(tmp_path / "sony")
    assert [pair.clean.path.parts[-3] for pair in camera.pairs] == ["train"] * 2 + ["test"] * 2
    assert len(camera.test) == 2
    assert not any(one.labels & other.labels for one in camera.train for other in camera.test)


def test_folders_are_taken_as_people_type_them(tmp_path):
    b, a = (write_camera(tmp_path / name, "xy") for name in ("b", "a"))
    for given in (f"{b},{a}", f"{b}/ , {a},", f"['{b}', '{a}']", [b, str(a), b]):
        assert [camera.name for camera in open_cameras(given)] == ["b", "a"]
    assert open_cameras(a.rename(tmp_path / "day 1, dusk"))[0].name == "day 1, dusk"
    with pytest.raises(InputError, match="both hold a camera called 'b'"):
        open_cameras([b, shutil.copytree(b, tmp_path / "more/b")])


def test_the_fingerprint_follows_the_pixels_and_not_the_place(tmp_path):
    folder = write_camera(tmp_path / "here/sony", "ab")
    moved = shutil.copytree(folder, tmp_path / "there/sony")
    before = open_cameras(folder)[0].fingerprint
    assert open_cameras(moved)[0].fingerprint == before
    write(moved / "noisy/a.dng", mosaic("sonya", noise=0.02, seed=1))
    assert open_cameras(moved)[0].fingerprint != before


def test_files_are_decoded_once_and_again_if_the_cache_is_damaged(tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(captures, "read_raw", lambda p: decoded.append(p) or jaxraw.read_raw(p))
    folder = write_camera(tmp_path / "sony", "ab")
    shutil.copy(folder / "noisy/a.dng", folder / "noisy/a_2.dng")
    first = open_cameras(folder)[0].fingerprint
    assert (open_cameras(folder)[0].fingerprint, len(decoded)) == (first, 5)
    next(storage.cache_folder().glob("pairs/*.npy")).write_bytes(b"cut")
    assert (open_cameras(folder)[0].fingerprint, len(decoded)) == (first, 6)


def test_a_crop_does_not_load_its_capture(tmp_path):
    capture = captures.open_capture(write(tmp_path / "a.dng", np.full((1500, 2000), 0.25)))
    tracemalloc.start()
    crop = capture.mosaic(300, 400, 32, 32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(crop, np.full((32, 32), 0.25), atol=1e-4)
    assert peak < 1500 * 2000 / 8  # far above a file's buffer, and a sixteenth of the pixels' bytes


def test_an_iso_in_a_dumps_path_picks_the_profiles_figures(tmp_path):
    isos = {"100": {"shot": 1e-4, "read": 1e-6}, "800": {"shot": 8e-4, "read": 1e-5}}
    profile = {"size": "60x48", "bits": 12, "cfa": "rggb", "black": BLACK, "noise": {"isos": isos}}
    (tmp_path / "sensor.json").write_text(json.dumps(profile))
    codes(mosaic("a")).tofile(tmp_path / "a_ISO800.raw")
    capture = captures.open_capture(tmp_path / "a_ISO800.raw", tmp_path / "sensor.json")
    assert [np.mean(figure) for figure in capture.noise] == pytest.approx([8e-4, 1e-5])
