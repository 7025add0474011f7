"""Which keys of the `data` section name files, and where those files are found."""

import glob
import os
from collections.abc import Callable, Sequence
from typing import Any

CORPUS_KEYS = ("train_file", "eval_file", "file", "glossary")  # each may be a folder or a pattern
_PATH_KEY_ENDINGS = tuple(
    "file vocabulary tokenization _path model weights alignments glossary".split()
)


def map_paths(value: Any, change: Callable[[str, str], Any], key: str = "") -> Any:
    """Returns a copy of nested keys in which `change(key, path)` has replaced each path."""
    if isinstance(value, dict) and key == "corpora":  # a corpus may have the name of a key
        return {name: map_paths(keys, change) for name, keys in value.items()}
    if isinstance(value, dict) and key != "glossary":  # whose keys are terms
        return {inner: map_paths(item, change, inner) for inner, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_paths(item, change, key) for item in value]
    if isinstance(value, str) and value and key.endswith(_PATH_KEY_ENDINGS):
        return change(key, value)
    return value


def named_paths(keys: dict[str, Any]) -> list[tuple[str, str]]:
    """Each path in nested keys, as `(key, path)`."""
    found = []
    map_paths(keys, lambda key, path: found.append((key, path)))
    return found


def locate(key: str, path: str, folders: Sequence[str]) -> str:
    """Joins `path` to the first of `folders` that holds it. If none does, it stays as it is."""
    for folder in folders:
        joined = os.path.join(folder, path)
        if os.path.exists(joined):
            return joined
        pattern = os.path.join(glob.escape(folder), path)
        if key in CORPUS_KEYS and any(glob.iglob(pattern, recursive=True)):
            return pattern
    return path
