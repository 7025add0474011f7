"""Finds the files of a corpus in a folder, a zip, or by a pattern."""

import glob
import os
import re
import warnings
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath

from nmt.console import warn
from nmt.corpus.formats.labels import label_of
from nmt.corpus.formats.reading import OtherLanguages
from nmt.corpus.languages import SOURCE, TARGET, Direction
from nmt.errors import UserError
from nmt.text import File, unreadable

Part = tuple[File, ...]  # one file with both sides, or one for each

_SUFFIXES = set(
    "tsv tab csv xlsx xlsm jsonl ndjson parquet zip "
    "tbx tmx xlf xliff sdlxliff mxliff mqxliff po".split()
)
_COMPRESSED = re.compile(r"(?i)\.(gz|bz2|xz|zst|zstd)$")
_HIDDEN = re.compile(r"(^|/)(\.|~\$|__MACOSX/)")  # ~$ is Excel's lock on an open file
_PAPERWORK = re.compile(r"(?i)(^|/)(readme|licen[cs]e|copying|citation)(\.\w+)?$|\.pot$")
_TRAINING = re.compile(r"(?i)(?<![a-z])train(ing)?(?![a-z])")
_TESTING = re.compile(r"(?i)(?<![a-z])(test|dev|devtest|val|valid|validation|eval)(?![a-z])")


def suffix(file: File) -> str:
    """Returns the ending in lower case: `tsv` for `a.TSV.gz`."""
    return _ending(str(file)).lower()


def _stem(name: str) -> str:
    return os.path.splitext(_COMPRESSED.sub("", name))[0]


def _ending(name: str) -> str:
    return os.path.splitext(_COMPRESSED.sub("", name))[1].removeprefix(".")


def find_parts(path: str, direction: Direction) -> list[Part]:
    """Returns the parts in the order of their names, which is the same on any machine."""
    if os.path.isdir(path):
        return _parts(path, _files_under(path), direction, are_picked=False)
    if os.path.lexists(path) or not re.search(r"[*?[]", path):
        if os.path.exists(path) and not os.path.isfile(path):
            raise UserError(f"{path}: a corpus is read more than once; save it to a file")
        return [(path,)]
    found: dict[str, File] = {}
    for match in glob.glob(path, recursive=True):
        if not os.path.isdir(match) and not os.path.basename(match).startswith("~$"):
            found[match] = match
    if not found:
        raise UserError(f"{path}: no file matches; check the pattern, from {os.getcwd()}")
    return _parts(path, found, direction, are_picked=True)


def files_in(path: str, source_language: str | None, target_language: str | None) -> list[str]:
    """Returns the files read from a folder or a pattern. For one file or any fault, none."""
    with suppress(UserError), warnings.catch_warnings(action="ignore"):
        parts = find_parts(path, Direction(source_language, target_language))
        return [str(file) for part in parts for file in part if file != path]
    return []


def parts_of_zip(file: File, archive: zipfile.ZipFile, direction: Direction) -> list[Part]:
    names = (member.filename for member in archive.infolist() if not member.is_dir())
    members = {
        name: zipfile.Path(archive, name)
        for name in names
        if not _HIDDEN.search(PurePath(name).as_posix())
    }
    return _parts(str(file), members, direction, are_picked=False)


def _files_under(folder: str) -> dict[str, File]:
    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    found: dict[str, File] = {}
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:  # a link may lead in a circle
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _HIDDEN.search(f"{name}/"))
        for name in names:
            if not _HIDDEN.search(name):
                path = os.path.join(parent, name)
                found[os.path.relpath(path, folder)] = path
    return found


def _parts(
    place: str, files: Mapping[str, File], direction: Direction, are_picked: bool
) -> list[Part]:
    """Groups files into parts. Unless a pattern picked them, unknown endings are left out."""
    names = sorted(name for name in files if not _PAPERWORK.search(_COMPRESSED.sub("", name)))
    groups = [[name] for name in names if suffix(name) in _SUFFIXES]
    by_stem: dict[str, list[str]] = {}
    for name in names:
        if suffix(name) not in _SUFFIXES:
            by_stem.setdefault(_stem(name), []).append(name)
    others, foreign = [], []
    for namesakes in by_stem.values():
        if sides := _sides(place, namesakes, direction):
            groups.append(sides)
        elif sum(label_of(_ending(name)).is_surely_language for name in namesakes) > 1:
            foreign += namesakes
        else:
            others += namesakes
    if foreign and not (groups and all(direction)):
        error_type = OtherLanguages if all(direction) else UserError
        raise error_type(
            f"{place}: it has {listed(foreign)}; set data.source_language and "
            "data.target_language to the endings of two of them"
        )
    _refuse_lone_sides(place, others, direction)
    if are_picked or not groups:
        groups, others = groups + [[name] for name in others], []
    if not groups:
        raise UserError(f"{place}: there is no corpus in it; check the path")
    if others or foreign:
        warn(f"{place}: leaving out {listed(others + foreign)}, going by the ending of the name")
    _refuse_copies(place, groups)
    if not are_picked:
        _refuse_test_sets(place, [group[0] for group in groups])
    return [tuple(files[name] for name in group) for group in sorted(groups)]


def _sides(place: str, namesakes: list[str], direction: Direction) -> list[str]:
    """Returns the two sides among files such as OPUS's `Books.de-en.de` and `Books.de-en.en`."""
    endings = [_ending(name) for name in namesakes]
    source, target = (direction.closest(side, endings) for side in (SOURCE, TARGET))
    if not (source and target):
        return []
    if len(source) + len(target) > 2 or source == target:
        raise UserError(
            f"{place}: it is not clear which of {listed(namesakes)} to read; "
            "name two as train_features_file and train_labels_file"
        )
    return [namesakes[source[0]], namesakes[target[0]]]


def _refuse_lone_sides(place: str, names: list[str], direction: Direction) -> None:
    endings = [_ending(name) for name in names]
    for side in (SOURCE, TARGET):
        lone = direction.closest(side, endings)
        if lone and all(direction):
            raise UserError(
                f"{place}: {names[lone[0]]} has no file beside it in {direction[1 - side]}; "
                "add that, or remove this one"
            )


def _refuse_copies(place: str, groups: list[list[str]]) -> None:
    names = {group[0] for group in groups}
    for name in sorted(names):
        unpacked = _COMPRESSED.sub("", name)
        if unpacked != name and unpacked in names:
            raise UserError(f"{place}: {name} and {unpacked} would both be read; remove one")


def _refuse_test_sets(place: str, names: list[str]) -> None:
    tests = [name for name in names if _TESTING.search(name) and not _TRAINING.search(name)]
    if tests and any(map(_TRAINING.search, names)):
        raise UserError(
            f"{place}: it has training files, but also {listed(tests)}; choose among its "
            "unpacked files with a pattern, such as FOLDER/train*"
        )


def listed(names: list[str]) -> str:
    shown = ", ".join(names[:6])
    return f"{shown} and {len(names) - 6:,} more" if len(names) > 6 else shown
