"""JSON and Parquet: records, flat or as in `{"translation": {"en": ..., "de": ...}}`."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain, islice
from types import NoneType
from typing import Any

from nmt.compression import refuse_expansion
from nmt.corpus.formats.columns import Header, pairs_of
from nmt.corpus.formats.reading import MAX_UNIT_SIZE, Reading, Texts, sentence
from nmt.errors import UserError
from nmt.text import File, open_raw, read_lines, read_text_blocks, reporting_damage

_Records = Iterator[tuple[int, dict[str, Any]]]  # each with its line, and with flattened keys
_SAMPLED_RECORDS, _BATCH_ROWS = 1000, 256
_BEFORE_ITEM = re.compile(r"\s*[\[,]\s*")
_BUFFER_BYTES = 2**20  # without a buffer, PyArrow reads a whole row group at once


def read_json(file: File, reading: Reading) -> Texts:
    is_array = next(read_text_blocks(file), "").lstrip().startswith("[")
    records = _array_records(file) if is_array else _json_records(file)
    head = list(islice(records, _SAMPLED_RECORDS))
    if not head:
        return
    types: dict[str, set[type]] = {}
    for key, value in chain.from_iterable(record.items() for _, record in head):
        types.setdefault(key, set()).add(type(value))
    texts = [index for index, own in enumerate(types.values()) if str in own or own == {NoneType}]
    if any(isinstance(column, int) for column in reading.columns):
        reading.warn_once("keys", f"{file}: JSON has no order, so data.columns needs names")
        reading = replace(reading, columns=())
    header = Header(str(file), list(types), texts, is_ordered=False)
    keys = [header.names[index] for index in header.choose(reading)]
    yield from _pairs(chain(head, records), keys, file, reading)


def _json_records(file: File) -> _Records:
    for line, text in enumerate(read_lines(file), 1):
        try:
            if text.strip():
                yield line, _flat(json.loads(text))
        except (ValueError, RecursionError) as error:
            fault = f"broken JSON ({getattr(error, 'msg', error)})"
            raise UserError(f"{file}:{line}: {fault}; each line needs one whole object") from None


def _array_records(file: File) -> _Records:
    """Decodes one item at a time, so that a large array streams."""
    decode, rest, line, fault = json.JSONDecoder().raw_decode, "", 1, ""
    for block in read_text_blocks(file):
        text, end, fault = rest + block, 0, "expected , or ]"
        while before := _BEFORE_ITEM.match(text, end):
            try:
                item, stop = decode(text, before.end())
                record = _flat(item)
            except (ValueError, RecursionError) as error:  # the next block may complete it
                fault = str(getattr(error, "msg", error))
                break
            yield line + before[0].count("\n"), record
            line, end = line + text.count("\n", end, stop), stop
        rest = text[end:]
        if len(rest) > MAX_UNIT_SIZE:
            break
    if rest.strip() != "]":
        line += rest.removesuffix(rest.lstrip("[, \t\r\n")).count("\n")
        raise UserError(
            f"{file}:{line}: broken JSON ({fault}); it must be an array of objects, each of "
            f"under {MAX_UNIT_SIZE:,} characters"
        )


def read_parquet(file: File, reading: Reading) -> Texts:
    if not find_spec("pyarrow"):
        raise UserError(f"{file}: Parquet needs PyArrow: pip install pyarrow")
    from pyarrow.parquet import ParquetFile

    with reporting_damage(file, "Parquet"), open_raw(file) as raw:
        size = raw.seek(0, os.SEEK_END)
        table = ParquetFile(raw, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        refuse_expansion(file, size, sum(own.total_byte_size + own.num_rows for own in groups))
        leaves = list(table.schema)
        texts = [
            index
            for index, leaf in enumerate(leaves)
            if leaf.physical_type == "BYTE_ARRAY" and not leaf.max_repetition_level
        ]
        header = Header(str(file), [leaf.path for leaf in leaves], texts, is_ordered=False)
        chosen = header.choose(reading)
        if not set(chosen[:2]) <= set(texts):
            raise header.unclear("data.columns names a column that holds no text")
        keys = [header.names[index] for index in chosen]
        batches = table.iter_batches(_BATCH_ROWS, columns=keys, use_threads=False)
        yield from _pairs(enumerate(_parquet_records(batches, file, size), 1), keys, file, reading)


def _parquet_records(batches: Iterator[Any], file: File, size: int) -> Iterator[dict[str, Any]]:
    expanded = 0
    for batch in batches:
        expanded += batch.nbytes  # a repeated text is stored once, so only now is it known
        refuse_expansion(file, size, expanded)
        yield from map(_flat, batch.to_pylist())


def _flat(record: object, prefix: str = "") -> dict[str, Any]:
    if not isinstance(record, dict):
        raise ValueError("it is not an object")
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(_flat(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def _pairs(records: _Records, keys: list[str], file: File, reading: Reading) -> Texts:
    def text(value: object, key: str, line: int) -> str:
        if isinstance(value, (str, bytes)):
            return sentence(value if isinstance(value, str) else value.decode(), file, line)
        if isinstance(value, list):
            raise UserError(f"{file}:{line}: {key!r} is a list; give each pair its own line")
        return "" if value is None or value != value else json.dumps(value)  # pandas's gap is NaN

    rows = ([text(record.get(key), key, line) for key in keys] for line, record in records)
    return pairs_of(rows, file, reading)
