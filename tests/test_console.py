import io
import sys

from nmt import console


def test_a_line_is_one_write_so_that_workers_cannot_split_it(monkeypatch):
    writes = []

    class Stream(io.StringIO):
        def write(self, text):
            writes.append(text)

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr(console.log, "handlers", [])
    monkeypatch.setattr(console.log, "propagate", False)
    with console.default_logging():
        console.log.warning("rank %d", 1)
    assert list(filter(None, writes)) == ["warning: rank 1\n"]
