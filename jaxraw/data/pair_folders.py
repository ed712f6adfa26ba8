"""Which noisy file goes with which clean one, and from which camera, going by names alone."""

import collections
import dataclasses
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxraw.data import photos, sidd
from jaxraw.errors import InputError
from jaxraw.files import matlab
from jaxraw.files.suffixes import ARRAY_SUFFIXES, CAMERA_SUFFIXES, DUMP_SUFFIXES

type _Words = tuple[str, ...]
_NOISY, _CLEAN = "noisy", "clean"
_PLAIN_ROLES = {"noisy": _NOISY, "clean": _CLEAN, "gt": _CLEAN}  # seldom a part of a scene's name
_ROLES = (
    _PLAIN_ROLES
    | dict.fromkeys(("input", "inputs", "lq"), _NOISY)
    | dict.fromkeys(("target", "targets", "reference", "references", "ref", "hq"), _CLEAN)
)
_SIDES = dict.fromkeys(("train", "training"), "train") | dict.fromkeys(
    ("test", "testing", "val", "valid", "validation"), "test"
)
_FILLERS = {"raw", "raws", "dng", "image", "images", "crops", "frames", "shots"}
ISO = re.compile(r"(?<![a-z])iso[\W_]*(\d+)")


class Match(NamedTuple):
    noisy: Path
    clean: Path
    view: str  # the clean file's name, as it would be in another camera's folder
    scene: str  # shared by views of the same thing
    side: str  # "train" or "test" if its folder says so


@dataclasses.dataclass
class Listing:
    """One camera's files."""

    name: str
    root: Path  # the folder that was searched
    matches: list[Match] = dataclasses.field(default_factory=list)
    unmatched: list[Path] = dataclasses.field(default_factory=list)


class _File(NamedTuple):
    path: Path
    role: str
    holder: _Words  # the folders down to its camera's or its scene's
    name: tuple[_Words, ...]  # of the folders below those, then its own
    side: str

    @property
    def words(self) -> _Words:
        return sum(self.name, ())

    @property
    def scene(self) -> str:
        """Numbered files in a folder are frames of one scene, and ISO makes no new scene."""
        *folders, own = (ISO.sub("", " ".join(words)).strip() for words in self.name)
        return " ".join(folders if any(folders) and own.isdigit() else [*folders, own]).strip()


def _words(text: str) -> _Words:
    text = re.sub(r"ground[\W_]*truths?", "gt", unicodedata.normalize("NFC", text).casefold())
    return tuple(re.findall(r"[^\W\d_]+|\d+", text))


def scene_label(name: str) -> str:
    """Equal for the names of one scene, among pairs and photographs alike."""
    return " ".join(_words(ISO.sub("", photos.scene_by_name(Path(), f"{name.lower()}.suffix"))))


def _telling(folder: str) -> set[str]:
    return {word for word in _words(ISO.sub("", folder.lower())) if word not in _FILLERS}


def _classify(root: Path, path: Path) -> _File:
    holder: list[str] = []
    below: list[_Words] = []
    marker = side = ""
    for folder in path.relative_to(root).parts[:-1]:
        telling = _telling(folder)
        sides, roles = telling & _SIDES.keys(), telling & _ROLES.keys()
        rest = telling - sides - roles
        if not marker and len(roles) == 1 and all(map(str.isdigit, rest)):
            (marker,) = roles
        elif marker or ISO.fullmatch(folder.lower()):
            below += [] if telling and telling == sides else [_words(folder)]
        elif not telling or telling != sides:
            holder.append(folder)
        if len(sides) == 1 and not rest:
            side = _SIDES[min(sides)]
    own = _words(path.stem)
    marker = marker or next(
        (w for known in (_PLAIN_ROLES, _ROLES) for w in own[::-1] if w in known), ""
    )
    own = tuple(word for word in own if word != marker and word not in _PLAIN_ROLES)
    return _File(path, _ROLES.get(marker, ""), tuple(holder), (*below, own), side)


def _partners(files: Sequence[_File]) -> Iterator[tuple[_File, _File]]:
    """Each noisy file, with the clean one that has the longest name that starts its own."""
    by_name: dict[tuple[str, _Words], _File] = {}
    for clean in (file for file in files if file.role == _CLEAN):
        if (rival := by_name.setdefault((clean.side, clean.words), clean)) != clean:
            raise InputError(f"{rival.path} and {clean.path} are two clean captures of one name")
    for noisy in (file for file in files if file.role == _NOISY):
        names = [sum(noisy.name[skipped:], ()) for skipped in range(len(noisy.name))]
        starts = [name[:length] for name in names for length in range(len(name), 0, -1)]
        keys = [(noisy.side, start) for start in (*starts, ())]
        if key := next((key for key in keys if key in by_name), None):
            yield noisy, by_name[key]


def _scene_folders(holders: dict[_Words, list[_File]]) -> set[_Words]:
    """Folders are scenes, not cameras, where most of them hold only one."""
    singles: dict[_Words, list[bool]] = collections.defaultdict(list)
    for holder, files in holders.items():
        if scenes := {file.scene for file in files if file.role == _CLEAN}:
            singles[holder[:-1]] += [len(scenes) == 1] if holder else []
    return {h for h in holders if h and 2 * sum(singles[h[:-1]]) > len(singles[h[:-1]])}


def _matches(files: Sequence[_File], scene_folder: str) -> Iterator[Match]:
    cleans = [file for file in files if file.role == _CLEAN]
    if scene_folder and len(cleans) == 1:
        partners = [(file, cleans[0]) for file in files if file.role == _NOISY]
    else:
        partners = list(_partners(files))
    for noisy, clean in partners:
        view = " ".join(_words(scene_folder) + clean.words)
        scene = scene_label(scene_folder or clean.scene)
        yield Match(noisy.path, clean.path, view, scene, clean.side)


def _ordinary(root: Path, paths: Sequence[Path]) -> Iterator[tuple[str, Match]]:
    holders = collections.defaultdict(list)
    for path in paths:
        file = _classify(root, path)
        holders[file.holder].append(file)
    scene_folders = _scene_folders(holders)
    for holder, files in holders.items():
        camera, scene = (holder[:-1], holder[-1]) if holder in scene_folders else (holder, "")
        for match in _matches(files, scene):
            yield "/".join(camera), match


def _from_sidd(paths: Sequence[Path]) -> Iterator[tuple[str, Match]]:
    shots = {shot: path for path in paths if (shot := sidd.shot_of(path))}
    for shot, noisy in shots.items():
        if shot.kind == sidd.NOISY and (clean := shots.get(shot._replace(kind=sidd.CLEAN))):
            view = f"{shot.instance} {shot.number}"
            yield shot.phone, Match(noisy, clean, view, scene_label(shot.instance), "")


def _raw_files(root: Path) -> list[Path]:
    """Without jaxraw's results, and without TIFFs that were developed from a file beside them."""
    found = list(photos.walk(root, {*CAMERA_SUFFIXES, *DUMP_SUFFIXES, *ARRAY_SUFFIXES}))
    originals = {path.with_suffix("") for path in found if path.suffix.lower() in CAMERA_SUFFIXES}
    return [
        path
        for path in found
        if path.suffix.lower() in CAMERA_SUFFIXES or path.with_suffix("") not in originals
        if not path.stem.endswith((".restored", ".comparison"))
    ]


def list_cameras(root: Path) -> list[Listing]:
    """The cameras in a folder, by name. A file without a partner is listed with the nearest."""
    if not root.is_dir():
        raise InputError(f"the folder of pairs {root} does not exist or is not a folder")
    raws = _raw_files(root)
    mosaics = [path for path in photos.walk(root, matlab.SUFFIXES) if sidd.is_mosaic(path)]
    cameras: dict[str, Listing] = {}
    for place, match in (*_ordinary(root, raws), *_from_sidd(mosaics)):
        name = Path(place).name or Path(os.path.normpath(root.absolute())).name
        cameras.setdefault(place, Listing(name, root)).matches.append(match)
    if not cameras:
        stray = f", such as {[*raws, *mosaics][0]}" if raws or mosaics else ""
        raise InputError(
            f"{root} holds no pairs among {len(raws) + len(mosaics)} raw file(s){stray}: give "
            "them equal names in noisy/ and clean/, or keep SIDD's names of folders and files"
        )
    counts = collections.Counter(camera.name for camera in cameras.values())
    for place, camera in cameras.items():
        if counts[camera.name] > 1 and place:
            camera.name = place
    used = {path for each in cameras.values() for match in each.matches for path in match[:2]}
    for path in (path for path in (*raws, *mosaics) if path not in used):
        shot = sidd.shot_of(path)
        place = f"{shot.phone if shot else '/'.join(_classify(root, path).holder)}/"
        nearest = max(cameras, key=lambda key: (place.startswith(f"{key}/"), not key))
        cameras[nearest].unmatched.append(path)
    return sorted(cameras.values(), key=lambda camera: camera.name.casefold())
