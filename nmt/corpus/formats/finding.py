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
from nmt.corpus.formats.columns import label_of
from nmt.corpus.formats.reading import OtherLanguages, listed
from nmt.corpus.languages import SOURCE, TARGET, Direction
from nmt.errors import UserError
from nmt.text import File, unreadable

Part = tuple[File, ...]  # one file with both sides, or one for each

_SUFFIXES = "tsv tab csv xlsx xlsm jsonl ndjson parquet zip po".split()
_SUFFIXES += "tbx tmx xlf xliff sdlxliff mxliff mqxliff".split()
_COMPRESSED = re.compile(r"(?i)\.(gz|bz2|xz|zst|zstd)$")
_HIDDEN = re.compile(r"(^|/)(\.|~\$|__MACOSX/)")  # ~$ is Excel's lock on an open file
_PAPERWORK = re.compile(r"(?i)(^|/)(readme|licen[cs]e|copying|citation)(\.\w+)?$|\.pot$")
_TRAINING = re.compile(r"(?i)(?<![a-z])train(ing)?(?![a-z])")
_TESTING = re.compile(r"(?i)(?<![a-z])(test|dev|devtest|val|valid|validation|eval)(?![a-z])")


def suffix(file: File) -> str:
    """Returns the ending in lower case: `tsv` for `a.TSV.gz`."""
    return os.path.splitext(_COMPRESSED.sub("", str(file)))[1][1:].lower()


def find_parts(path: str, direction: Direction) -> list[Part]:
    """Returns the parts in the order of their names, which is the same on any machine."""
    if os.path.isdir(path):
        return _parts(path, _files_under(path), direction)
    if os.path.lexists(path) or not re.search(r"[*?[]", path):
        if os.path.exists(path) and not os.path.isfile(path):
            raise UserError(f"{path}: a corpus is read more than once; save it to a file")
        return [(path,)]
    matches = (match for match in glob.glob(path, recursive=True) if not os.path.isdir(match))
    files = {match: match for match in matches if not os.path.basename(match).startswith("~$")}
    if not files:
        raise UserError(f"{path}: no file matches; check the pattern, from {os.getcwd()}")
    return _parts(path, files, direction, are_picked=True)


def files_in(path: str, source_language: str | None, target_language: str | None) -> list[str]:
    """Returns the files read from a folder or a pattern. For one file or any fault, none."""
    with suppress(UserError), warnings.catch_warnings(action="ignore"):
        parts = find_parts(path, Direction(source_language, target_language))
        return [str(file) for part in parts for file in part if file != path]
    return []


def parts_of_zip(file: File, archive: zipfile.ZipFile, direction: Direction) -> list[Part]:
    names = (member.filename for member in archive.infolist() if not member.is_dir())
    visible = (name for name in names if not _HIDDEN.search(PurePath(name).as_posix()))
    return _parts(str(file), {name: zipfile.Path(archive, name) for name in visible}, direction)


def _files_under(folder: str) -> dict[str, str]:
    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    paths, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if os.path.realpath(parent) in visited:  # a link may lead in a circle
            folders.clear()
            continue
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if not _HIDDEN.search(f"{name}/"))
        paths += [os.path.join(parent, name) for name in names if not _HIDDEN.search(name)]
    return {os.path.relpath(path, folder): path for path in paths}


def _parts(
    place: str, files: Mapping[str, File], direction: Direction, are_picked: bool = False
) -> list[Part]:
    """Groups files into parts. Unless a pattern picked them, unknown endings are left out."""
    groups, others, foreign = [], [], []
    by_stem: dict[str, dict[str, str]] = {}  # the ending of each of `Books.de` and `Books.en`
    for name in sorted(files):
        unpacked = _COMPRESSED.sub("", name)
        if suffix(name) in _SUFFIXES and not _PAPERWORK.search(unpacked):
            groups.append([name])
        elif not _PAPERWORK.search(unpacked):
            stem, ending = os.path.splitext(unpacked)
            by_stem.setdefault(stem, {})[name] = ending[1:]
    for namesakes in by_stem.values():
        names, endings = list(namesakes), list(namesakes.values())
        sources, targets = (direction.closest(side, endings) for side in (SOURCE, TARGET))
        if len(sources) == len(targets) == 1 and sources != targets:
            groups.append([names[sources[0]], names[targets[0]]])
        elif not (sources and targets) and sum(label_of(e).is_surely_language for e in endings) > 1:
            foreign += names
        elif all(direction) and (sources or targets):
            raise UserError(
                f"{place}: expected one file each for {direction}, found {listed(names)}; "
                "add what is missing, or remove what is spare"
            )
        else:
            others += names
    if foreign and not (groups and all(direction)):
        error_type = OtherLanguages if all(direction) else UserError
        raise error_type(
            f"{place}: it has {listed(foreign)}; set data.source_language and "
            "data.target_language to the endings of two of them"
        )
    if are_picked or not groups:
        groups, others = groups + [[name] for name in others], []
    if others or foreign:
        warn(f"{place}: leaving out {listed(others + foreign)}, going by the ending of the name")
    _refuse_misleading(place, [group[0] for group in groups], are_picked)
    return [tuple(files[name] for name in group) for group in sorted(groups)]


def _refuse_misleading(place: str, names: list[str], are_picked: bool) -> None:
    if not names:
        raise UserError(f"{place}: there is no corpus in it; check the path")
    unpacked = {_COMPRESSED.sub("", name) for name in names if _COMPRESSED.search(name)}
    if copies := sorted(unpacked.intersection(names)):
        raise UserError(f"{place}: {listed(copies)} would be read compressed too; remove one copy")
    tests = [name for name in names if _TESTING.search(name) and not _TRAINING.search(name)]
    if tests and any(map(_TRAINING.search, names)) and not are_picked:
        raise UserError(
            f"{place}: it has training files, but also {listed(tests)}; choose among its "
            "unpacked files with a pattern, such as FOLDER/train*"
        )
