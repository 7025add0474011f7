"""Parquet, read by PyArrow: flat, or with the hub's `translation` column."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from nmt.compression import refuse_expansion
from nmt.corpus.formats import columns
from nmt.corpus.formats.columns import Header
from nmt.corpus.formats.reading import Reading, Texts, sentence
from nmt.errors import UserError
from nmt.text import File, open_raw, reporting_damage

_ROWS_AT_ONCE = 256
_BUFFER_BYTES = 2**20  # without a buffer, PyArrow reads a whole row group at once


def read(file: File, reading: Reading) -> Texts:
    if not find_spec("pyarrow"):
        raise UserError(f"{file}: Parquet needs PyArrow: pip install pyarrow")
    return columns.pairs_of(_rows(file, reading), str(file), reading)


def _rows(file: File, reading: Reading) -> Iterator[list[str]]:
    from pyarrow.parquet import ParquetFile

    with reporting_damage(file, "Parquet"), open_raw(file) as raw:
        size = raw.seek(0, os.SEEK_END)
        table = ParquetFile(raw, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        stated_size = sum(group.total_byte_size + group.num_rows for group in groups)
        refuse_expansion(file, size, stated_size)
        keys = _chosen(file, list(table.schema), reading)
        line, expanded = 0, 0
        for batch in table.iter_batches(_ROWS_AT_ONCE, columns=keys, use_threads=False):
            expanded += batch.nbytes  # a repeated text is stored once, so only now is it known
            refuse_expansion(file, size, expanded)
            for record in batch.to_pylist():
                line += 1
                yield [sentence(_text(record, key), file, line) for key in keys]


def _chosen(file: File, leaves: list[Any], reading: Reading) -> list[str]:
    texts = [
        index
        for index, leaf in enumerate(leaves)
        if leaf.physical_type == "BYTE_ARRAY" and not leaf.max_repetition_level
    ]
    header = Header(str(file), [leaf.path for leaf in leaves], texts, is_ordered=False)
    chosen = columns.choose(header, reading)
    if not set(chosen) <= set(texts):
        raise header.unclear("data.columns names a column that holds no text")
    return [header.names[index] for index in chosen]


def _text(record: Any, key: str) -> str:
    path = [key] if key in record else key.split(".")
    for name in path:
        record = record and record[name]
    return record.decode() if isinstance(record, bytes) else record or ""
