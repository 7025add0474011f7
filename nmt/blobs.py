"""Values that are slow to make, by key, in one file of bounded size. Any of them may be missing."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from nmt.console import warn

_PAGE_BYTES = 4096


class BlobStore:
    def __init__(self, path: Path, limit: int) -> None:
        self.path = path
        self._database = sqlite3.connect(path if limit else ":memory:", check_same_thread=False)
        with self._transaction():
            self._database.executescript(f"""
                PRAGMA page_size = {_PAGE_BYTES};
                PRAGMA synchronous = OFF;  -- checksums find what a power cut leaves unwritten
                CREATE TABLE IF NOT EXISTS blobs (key BLOB PRIMARY KEY, value BLOB, checksum INT);
                PRAGMA max_page_count = {max(limit // _PAGE_BYTES, 1)};
            """)

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        found, query = {}, "SELECT value, checksum FROM blobs WHERE key = ?"
        with self._transaction():
            for key in keys:
                for value, checksum in self._database.execute(query, [key]):
                    if checksum == _checksum(key, value):
                        found[key] = value
        return found

    def put(self, values: Mapping[bytes, bytes]) -> None:
        """Keeps all of them; or none, if they do not fit or the process is killed."""
        rows = ((key, value, _checksum(key, value)) for key, value in values.items())
        with self._transaction():
            self._database.executemany("REPLACE INTO blobs VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._database:
                yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                warn(f"cannot use {self.path} ({error}), so the run is slower; delete that file")


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))
