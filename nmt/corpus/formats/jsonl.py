"""JSON Lines: an object on each line, flat or as in `{"translation": {"en": ..., "de": ...}}`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from nmt.corpus.formats import columns
from nmt.corpus.formats.columns import Header
from nmt.corpus.formats.reading import Reading, Texts, sentence
from nmt.errors import UserError
from nmt.text import File, read_lines

_SAMPLED_RECORDS = 1000


def read(file: File, reading: Reading) -> Texts:
    records = _records(file)
    head = list(islice(records, _SAMPLED_RECORDS))
    if not head:
        return iter(())
    names = list(dict.fromkeys(key for _, record in head for key in record))
    not_text = {key for _, record in head for key, value in record.items() if value is not None}
    not_text -= {
        key for _, record in head for key, value in record.items() if isinstance(value, str)
    }
    texts = [index for index, name in enumerate(names) if name not in not_text]
    if any(isinstance(column, int) for column in reading.columns):
        reading.warn_once(
            "keys", f"{file}: JSON has no order, so data.columns counts only as names"
        )
        reading = replace(reading, columns=())
    chosen = columns.choose(Header(str(file), names, texts, is_ordered=False), reading)
    keys = [names[index] for index in chosen]
    rows = ([_text(row, key, file, line) for key in keys] for line, row in chain(head, records))
    return columns.pairs_of(rows, str(file), reading)


def _records(file: File) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(read_lines(file), 1):
        if text.strip():
            try:
                record = json.loads(text)
                if not isinstance(record, dict):
                    raise ValueError("it is not an object")
                flat = _flat(record)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise UserError(
                    f"{file}:{line}: broken JSON ({cause}); each line needs one whole object"
                ) from None
            yield line, flat


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(_flat(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def _text(record: dict[str, Any], key: str, file: File, line: int) -> str:
    value = record.get(key)
    if isinstance(value, str):
        return sentence(value, file, line)
    if isinstance(value, list):
        raise UserError(f"{file}:{line}: {key!r} is a list; give each pair its own line")
    return "" if value is None or value != value else json.dumps(value)  # pandas's gap is NaN
