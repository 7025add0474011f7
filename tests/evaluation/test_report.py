import json
import time

import pytest

from nmt.checkpoints.clock import Clock, read_clock
from nmt.cli import main
from tests.support import ROOT, write_lines


@pytest.fixture
def run(tmp_path):
    keys = {"learning_rate": 0.1, "gradient_norm": 2, "target_tokens_per_second": 900}
    records = [{"step": step, "loss": 5 / step, **keys} for step in (1, 2)]
    records.append({"step": 2, "eval_set": "legal", "loss": 3, "bleu": 21})
    odd = [{"step": "4", "loss": 1}, {"step": 4, "loss": [1], "bleu": "x"}, [], None]
    odd += [{"step": 10**400, "loss": 1}, {"step": 4, "loss": 1, "eval_set": {}}]
    write_lines(tmp_path / "metrics.jsonl", [*map(json.dumps, odd + records), "[" * 5000])
    with open(tmp_path / "metrics.jsonl", "ab") as file:
        file.write(b'\xff\x00 a note\n{"step": 3, "lo')
    write_lines(tmp_path / "seconds.tsv", ["1\t60", "2\t600"])
    return tmp_path


def test_runs_are_drawn_by_step_or_by_time(run):
    old = ROOT / "tests/checkpoints/release-0.1.0/run"
    assert main(["report", str(run), str(old), "--output", f"{run}/both.png"]) == 0
    assert (run / "both.png").read_bytes().startswith(b"\x89PNG")
    assert main(["report", str(run), "--by", "time", "--output", f"{run}/one.svg"]) == 0
    for text in ("BLEU", "Gradient norm", "Learning rate", "per second", "Minutes", ", legal"):
        assert text in (run / "one.svg").read_text()


@pytest.mark.parametrize(
    ("removed", "output", "message"),
    [
        ("metrics.jsonl", "a.png", "give the model_dir"),
        ("seconds.tsv", "a.png", "use --by step"),
        ("seconds.tsv", "a.pdf", "must end in .png or .svg"),
    ],
)
def test_what_cannot_be_drawn_is_named(run, capsys, removed, output, message):
    (run / removed).unlink()
    assert main(["report", str(run), "--by", "time", "--output", f"{run}/{output}"]) == 2
    assert message in capsys.readouterr().err


def test_the_clock_goes_on_from_where_it_stopped(run, monkeypatch):
    clock = Clock(run)
    monkeypatch.setattr(time, "time", lambda: (run / "seconds.tsv").stat().st_mtime + 30)
    clock.note(3)
    assert read_clock(run) == {1: 60, 2: 600, 3: 630}
