"""Small seeded trees in the published data sets' layouts. The pictures are made up.

Nothing here uses jaxraw, so the readers are checked against the layouts and not against
themselves. Each writer returns the folder that it was given.
"""

import io
import pickle
import string
import tarfile

import h5py
import numpy as np
import scipy.io
import scipy.ndimage

MSSIDD_TRAIN = "MSSIDD_RAW2RAW_HARD_Train/2400_12800"
MSSIDD_VAL = "MSSIDD_RAW2RAW_HARD_Val/2400_12800"
HDD_PATCHES = "patches_48_uint16"
HDD_FULL = "Scenes_npy_removed_bad_uint16"
HDD_NOISE = {iso: (1e-3 * iso / 3200, 4e-6 * (iso / 3200) ** 2) for iso in (400, 800, 1600, 3200)}
# The folder, the end of the file's name, the variable, the white level, and whether it is v7.3.
MAT_FORMATS = (
    ("train/train_rggb", "", "mat_crop", 16383, False),
    ("train/train_rggb_512", "_s00001", "raw", 16383, False),
    ("test/test_rggb_1024", "", "raw", 16383, True),
    ("captures", "_rggb", "rggb", 16383, False),
    ("2019", "", "ps4k", 65535, False),
    ("2019/crops", "_s00001", "ps", 65535, False),
)


def picture(rng, height, width, channels):
    """Smooth shading with correlated colours, on [0.05, 0.45]."""
    field = rng.normal(size=(height, width, 1)) + 0.3 * rng.normal(size=(height, width, channels))
    field = scipy.ndimage.gaussian_filter(field, (2, 2, 0))
    return 0.05 + 0.4 * (field - field.min()) / np.ptp(field)


def _noisy(rng, clean, shot, read):
    return clean + np.sqrt(shot * clean + read) * rng.normal(size=clean.shape)


def _codes(image, white, peak=65535):
    return np.rint(image * white).clip(0, peak).astype("<u2")


def write_mssidd(folder, *, train=6, validation=3, size=32, validation_size=16, sensors=6, seed=0):
    """The unpacked download. Later sensors are noisier."""
    rng = np.random.default_rng(seed)
    plans = ((MSSIDD_TRAIN, train, size, 0), (MSSIDD_VAL, validation, validation_size, train))
    for split, scenes, side, first in plans:
        metadata = {}
        for scene in range(first, first + scenes):
            name = f"{scene:04d}_SRGB_010_s{scene:03d}"
            shading = picture(rng, side, side, 4).transpose(2, 0, 1)
            for sensor in range(sensors):
                clean = shading * rng.uniform(0.7, 1, (4, 1, 1))
                noisy = _noisy(rng, clean, 2e-3 * (sensor + 1), 1e-5)
                for kind, planes in (("input_crops", noisy), ("gt_crops", clean)):
                    path = folder / split / f"sensor_{sensor + 1:02d}" / kind / f"{name}.raw"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(_codes(planes, 4096, 4095).tobytes())
            mixing = np.eye(3) + rng.uniform(-0.1, 0.1, (sensors, 3, 3))
            metadata[name] = {
                "awb": np.eye(3) * rng.uniform((1.2, 1, 1.2), (2, 1, 2), (sensors, 1, 3)),
                "ccm": mixing / mixing.sum(axis=1, keepdims=True),
                "dgain": rng.uniform(1, 2, (sensors, 1)),
            }
        (folder / split / "meta_data.pkl").write_bytes(pickle.dumps(metadata))
    return folder


def pack_mssidd(tree, folder, *, parts=3):
    """The download as it arrives, from a tree that `write_mssidd` made."""
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / "val.tar", "w") as archive:
        archive.add(tree / MSSIDD_VAL, MSSIDD_VAL)
    whole = io.BytesIO()
    with tarfile.open(fileobj=whole, mode="w:gz") as archive:
        archive.add(tree / MSSIDD_TRAIN, MSSIDD_TRAIN)
    pieces = np.array_split(np.frombuffer(whole.getvalue(), np.uint8), parts)
    for letter, piece in zip(string.ascii_lowercase, pieces, strict=False):
        (folder / f"train.tar.gz.a{letter}").write_bytes(piece.tobytes())
    return folder


def _write_hdd_image(rng, view, stem, shape):
    view.mkdir(parents=True, exist_ok=True)
    clean = picture(rng, *shape, 3)
    np.save(view / f"{stem}_gt.npy", _codes(clean, 13496))
    for iso, noise in HDD_NOISE.items():
        np.save(view / f"{stem}_iso{iso}.npy", _codes(_noisy(rng, clean, *noise), 13496))


def write_hdd(folder, *, views=1, patches=4, full=(60, 72), seed=0):
    """All 18 scenes, with the noise of `HDD_NOISE`. Every fourth patch of a view is hard.

    `full` is the size of the whole images, or None to leave them out.
    """
    rng = np.random.default_rng(seed)
    hard = []
    for scene in range(1, 19):
        for view in (f"Scene{scene}/view{number}" for number in range(views)):
            for patch in range(patches):
                stem = f"DSC{scene:05d}_PSMS_rgb_0_{patch}"
                _write_hdd_image(rng, folder / HDD_PATCHES / view, stem, (48, 48))
                if patch % 4 == 0:
                    hard.append(f"{view}/{stem}")
            if full:
                _write_hdd_image(rng, folder / HDD_FULL / view, f"DSC{scene:05d}_PSMS_rgb", full)
    (folder / HDD_PATCHES / "hardpatches0.25.pkl").write_bytes(pickle.dumps(hard))
    return folder


def write_mat(path, variable, planes, *, v73=False):
    """One MATLAB array. Version 7.3 is HDF5 with reversed axes, after a 512-byte header."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not v73:
        scipy.io.savemat(path, {variable: planes}, do_compression=True)
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        file[variable] = planes.T
        file["metadata/colormatrix"] = np.eye(3)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def write_pixelshift(folder, *, images=10, size=(100, 150), seed=0):
    """One file per source image, taking each of `MAT_FORMATS` in turn."""
    rng = np.random.default_rng(seed)
    for image in range(images):
        place, ending, variable, white, v73 = MAT_FORMATS[image % len(MAT_FORMATS)]
        planes = _codes(picture(rng, *size, 4), white)
        planes = planes.astype(np.int16) if variable == "rggb" else planes
        write_mat(folder / place / f"image{image:03d}{ending}.mat", variable, planes, v73=v73)
    return folder
