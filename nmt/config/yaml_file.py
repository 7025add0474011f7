"""Reads one YAML file into plain data, remembering the line of every key. It runs no code."""

import os
import re
from typing import Any

import yaml

from nmt.errors import UserError
from nmt.optim.options import Path
from nmt.text import read_lines

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # after aliases are expanded

Places = dict[Path, str]  # "file:line" by key path

_TAG = "tag:yaml.org,2002:"
# What unquoted text means. Unlike in YAML 1.1, `1e-4` is a number; `010`, `1:30` and dates are not.
_SCALAR_PATTERNS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "int": r"[-+]?(0|[1-9]\d{0,30}|[1-9]\d{0,2}(_\d{3}){1,9})",
    "float": r"[-+]?(\d[\d_]*\.\d*|\.\d+|\d[\d_]*(?=[eE][-+]?\d))([eE][-+]?\d+)?",
}
_INDENT_AND_KEY = re.compile(r"^[\s-]*(\w+\s*:\s*)?")
_LIMITS = f"nested deeper than {MAX_DEPTH} levels, or over {MAX_VALUES:,} values with its aliases"


def read_yaml(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Places, list[str]]:
    """Returns the data, where each key stands, and the faults that did not stop the reading."""
    file, lines, size = os.fspath(path), [], 0
    for line in read_lines(file):
        size += len(line) + 1
        if size > MAX_CHARACTERS:
            raise UserError(f"{file}: over {MAX_CHARACTERS:,} characters; is this really a config?")
        # Text pasted from a web page has no-break spaces in its indentation and after its colons.
        line = line.rstrip(" \t\xa0")
        lines.append(_INDENT_AND_KEY.sub(lambda start: start[0].replace("\xa0", " "), line))
    data, places, faults = _parse("\n".join(lines), file)
    if not isinstance(data, dict):
        raise UserError(f"{file}:1: expected `key: value` lines, with a space after each colon")
    return data, places, faults


def read_value(text: str, name: str) -> Any:
    """Reads the text after a key, as `--set` gives it. Faults are reported under `name`."""
    is_prefix = text.endswith(":") or text.startswith(">>")  # T5's or Marian's, which are not YAML
    if is_prefix or not text.strip():
        return text.strip() or None
    if text.strip() in ("''", '""'):
        return ""
    value, _, faults = _parse(text, name)
    if faults:
        raise UserError("\n".join(faults))
    return value


def _parse(text: str, file: str) -> tuple[Any, Places, list[str]]:
    try:
        loader = _Loader(text, file)
        return loader.load(), loader.places, loader.faults
    except yaml.MarkedYAMLError as error:
        lines = text.split("\n")
        index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
        raise UserError(f"{file}:{index + 1}: {_explain(error, lines[index])}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UserError(f"{file}:{line}: remove control character {error.character:#x}") from None


def _explain(error: yaml.MarkedYAMLError, line: str) -> str:
    if "\t" in line:
        return "YAML does not allow a tab here; use spaces"
    if "escape" in str(error.problem):
        return "a backslash is special between double quotes; use single quotes"
    began = ""
    if error.context and error.context_mark:
        began = f" ({error.context} from line {error.context_mark.line + 1})"
    return f"{error.problem}{began}; check the indentation, colons and quotes"


class _Loader(yaml.SafeLoader):
    """Checks the limits, the tags and the keys. PyYAML then builds the data."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # `_SCALAR_PATTERNS` replace PyYAML's

    def __init__(self, text: str, file: str) -> None:
        super().__init__(text)
        self.file = file
        self.places: Places = {}
        self.faults: list[str] = []
        self.depth = self.count = 0

    def load(self) -> Any:
        self.check_node()  # passes the start of the stream
        documents = [node for node in iter(self.get_node, None) if node.value != ""]
        if not documents:
            return {}
        root, *others = documents
        if others:
            place = self.place(others[0])
            raise UserError(f"{place}: a second document starts here; remove the ---")
        self.count = 0
        self.note_places(root, root)
        return self.construct_document(root)

    def note_places(self, node: yaml.Node, start: yaml.Node, path: Path = ()) -> None:
        """Notes where `node` and all inside it start. This expands aliases, within the limits."""
        self.count += 1
        self.check_limits(len(path), start)
        self.places[path] = self.place(start)
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                self.note_places(value, key, (*path, key.value))
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self.note_places(item, item, (*path, index))

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth, self.count = self.depth + 1, self.count + 1
        self.check_limits(self.depth, self.peek_event())
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        kind = node.tag.removeprefix(_TAG)
        if kind not in ("map", "seq", "str", "timestamp", *_SCALAR_PATTERNS):
            self.faults.append(f"{self.place(node)}: the tag {kind} is not allowed; remove it")
            return yaml.ScalarNode(_TAG + "null", "null", node.start_mark)
        if not isinstance(node, yaml.ScalarNode):
            node.tag = _TAG + ("map" if isinstance(node, yaml.MappingNode) else "seq")
        elif kind != "str":  # a written tag may not fit its text, so the text decides
            node.tag = self.resolve(yaml.ScalarNode, node.value, (not node.style, False))
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        """Makes each key text, as a language's code `no` must be, and drops the faulty ones."""
        node = super().compose_mapping_node(anchor)
        merges: list[Any] = []
        pairs: dict[str, Any] = {}
        for key, value in node.value:
            place = self.place(key)
            if not isinstance(key, yaml.ScalarNode):
                self.faults.append(f"{place}: a key must be a plain name; is a template unfilled?")
            elif key.value == "<<" and not key.style:  # of two, the earlier wins
                merges.insert(0, (yaml.ScalarNode(_TAG + "merge", "<<", key.start_mark), value))
            elif key.value in pairs:
                line = pairs[key.value][0].start_mark.line + 1
                self.faults.append(f"{place}: {key.value} is already set on line {line}; keep one")
            else:
                pairs[key.value] = yaml.ScalarNode(_TAG + "str", key.value, key.start_mark), value
        node.value = [*merges, *pairs.values()]
        return node

    def check_limits(self, depth: int, node: Any) -> None:
        if depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise UserError(f"{self.place(node)}: the config is {_LIMITS}")

    def place(self, node: Any) -> str:
        return f"{self.file}:{node.start_mark.line + 1}"


for _kind, _pattern in _SCALAR_PATTERNS.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(rf"({_pattern})\Z"), None)
