"""Reads one YAML file into plain data, remembering the line of every key. It runs no code."""

import re
from pathlib import Path as FilePath
from typing import Any

import yaml

from nmt.errors import UserError
from nmt.optim.options import Path
from nmt.text import read_lines

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # after aliases are expanded

Places = dict[Path, str]  # "file:line" by key path

_PREFIX = "tag:yaml.org,2002:"
_LAYOUT = re.compile(r"^[\s-]*(\w+\s*:\s*)?")
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,30}|[1-9]\d{0,2}(_\d{3}){1,9})")
_FLOAT = re.compile(r"[-+]?(\d[\d_]*\.\d*|\.\d+|\d[\d_]*(?=[eE]))([eE][-+]?\d+)?")


class _Composer(yaml.SafeLoader):
    depth = count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth, self.count = self.depth + 1, self.count + 1
        if self.depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise _beyond_limits(self.peek_event().start_mark)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _beyond_limits(mark: Any) -> yaml.MarkedYAMLError:
    limits = (
        f"nested deeper than {MAX_DEPTH} levels, or over {MAX_VALUES:,} values with its aliases"
    )
    return yaml.MarkedYAMLError(problem=f"the config is {limits}", problem_mark=mark)


def read_yaml(path: str | FilePath) -> tuple[dict[str, Any], Places, list[str]]:
    """Returns the data, where each key stands, and the faults that did not stop the reading."""
    lines, size = [], 0
    for line in read_lines(path):
        # Text pasted from a web page has no-break spaces in its indentation and after its colons.
        lines.append(_LAYOUT.sub(lambda part: part[0].replace("\xa0", " "), line.rstrip(" \t\xa0")))
        if (size := size + len(line) + 1) > MAX_CHARACTERS:
            raise UserError(f"{path}: over {MAX_CHARACTERS:,} characters; is this really a config?")
    data, places, faults = _parse(lines, str(path))
    if not isinstance(data, dict):
        raise UserError(f"{path}:1: expected `key: value` lines, with a space after each colon")
    return data, places, faults


def read_value(text: str, name: str) -> Any:
    """A value as it would stand after its key."""
    if (
        not text.strip() or text.endswith(":") or text.startswith(">>")
    ):  # T5's and Marian's prefixes
        return text.strip() or None
    if text.strip() in ("''", '""'):
        return ""
    value, _, faults = _parse(text.split("\n"), name)
    if faults:
        raise UserError("\n".join(faults))
    return value


def _parse(lines: list[str], path: str) -> tuple[Any, Places, list[str]]:
    text, builder = "\n".join(lines), _Builder(path)
    try:
        documents = [node for node in yaml.compose_all(text, _Composer) if node.value != ""]
        if len(documents) > 1:
            line_number = documents[1].start_mark.line + 1
            raise UserError(f"{path}:{line_number}: a second document starts here; remove the ---")
        data = builder.build(documents[0], ()) if documents else {}
    except yaml.MarkedYAMLError as error:
        index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
        raise UserError(f"{path}:{index + 1}: {_explain(error, lines[index])}") from None
    except yaml.reader.ReaderError as error:
        line_number = text.count("\n", 0, error.position) + 1
        raise UserError(
            f"{path}:{line_number}: remove control character {error.character:#x}"
        ) from None
    return data, builder.places, builder.faults


def _explain(error: yaml.MarkedYAMLError, line: str) -> str:
    if "\t" in line:
        return "YAML does not allow a tab here; use spaces"
    if "the config is" in str(error.problem):
        return str(error.problem)
    if "escape" in str(error.problem):
        return "a backslash is special between double quotes; use single quotes"
    began = ""
    if error.context and error.context_mark:
        began = f" ({error.context} from line {error.context_mark.line + 1})"
    return f"{error.problem}{began}; check the indentation, colons and quotes"


class _Builder:
    def __init__(self, file: str) -> None:
        self.file = file
        self.places: Places = {}
        self.faults: list[str] = []
        self.count = 0

    def build(self, node: yaml.Node, path: Path) -> Any:
        self.count += 1
        if len(path) > MAX_DEPTH or self.count > MAX_VALUES:
            raise _beyond_limits(node.start_mark)
        self.places.setdefault(path, self._place(node))
        kind = node.tag.removeprefix(_PREFIX)
        if kind not in ("map", "seq", "str", "int", "float", "bool", "null", "timestamp", "value"):
            self.faults.append(f"{self._place(node)}: the tag {kind} is not allowed; remove it")
            return None
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, index)) for index, item in enumerate(node.value)]
        return _scalar(node, kind)

    def _mapping(self, node: yaml.Node, path: Path) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, place = key_node.value, self._place(key_node)
            if not isinstance(key_node, yaml.ScalarNode):
                self.faults.append(f"{place}: a key must be a plain name; is a template unfilled?")
            elif key_node.tag == _PREFIX + "merge":
                sources = self.build(value_node, (*path, key))
                for source in sources if isinstance(sources, list) else [sources]:
                    if isinstance(source, dict):
                        merged = source | merged
                    else:
                        self.faults.append(f"{place}: << takes a section, or a list of them")
            elif key in own:
                first = self.places[*path, key].rsplit(":", 1)[1]
                self.faults.append(f"{place}: {key} is already set on line {first}; keep one")
            else:
                self.places[*path, key] = place
                own[key] = self.build(value_node, (*path, key))
        return merged | own

    def _place(self, node: yaml.Node) -> str:
        return f"{self.file}:{node.start_mark.line + 1}"


def _scalar(node: Any, kind: str) -> Any:
    """Numbers are read as people mean them: `1e-4` is one, and `010` or `1:30` stay text."""
    text = node.value
    if node.style:  # quoted
        return text
    if kind == "null" or text == "None":
        return None
    if kind == "bool" and text.lower() in yaml.SafeLoader.bool_values:
        return yaml.SafeLoader.bool_values[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text.replace("_", "")) if _FLOAT.fullmatch(text) else text
