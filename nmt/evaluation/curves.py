"""`report`: the curves of one run or several, in one picture."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from nmt.checkpoints.clock import CLOCK_FILE, read_clock
from nmt.checkpoints.records import Record, read_records
from nmt.checkpoints.run_folder import METRICS_FILE
from nmt.console import log
from nmt.errors import UserError
from nmt.files import write_file

_PANELS = {
    "loss": "Loss per token",
    "bleu": "BLEU",
    "learning_rate": "Learning rate",
    "gradient_norm": "Gradient norm",
    "target_tokens_per_second": "Target tokens per second",
}


def draw_curves(folders: Sequence[str], output: Path, by: str) -> None:
    if (format := output.suffix[1:].lower()) not in ("png", "svg"):
        raise UserError(f"--output: {output} must end in .png or .svg")
    runs = {name: _records(Path(name), by) for name in folders}
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise UserError("report needs Matplotlib: pip install matplotlib") from None
    keys = [key for key in _PANELS if any(key in r for records in runs.values() for r in records)]
    figure = Figure(figsize=(8, 2.4 * len(keys)), layout="constrained")
    for axes, key in zip(
        figure.subplots(len(keys), sharex=True, squeeze=False)[:, 0], keys, strict=True
    ):
        for number, (name, records) in enumerate(runs.items()):
            for border in _borders(records, by):
                axes.axvline(border, color=f"C{number % 10}", linestyle=":", gid="stage-border")
            for kind, (eval_set, points) in enumerate(_curves(records, key, by)):
                label = f"{name}, {eval_set}" if eval_set else name
                marker = (
                    "osD^v"[(kind - (key == "loss")) % 5] if eval_set else "." * (len(points) == 1)
                )
                style = f"C{number % 10}{marker}{'--' if eval_set else '-'}"
                axes.plot(*zip(*points, strict=True), style, label=f" {label}".replace("$", r"\$"))
        axes.set_title(_PANELS[key], loc="left")
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
        if key in ("loss", "bleu"):
            axes.legend(fontsize="small")
    axes.set_xlabel("Updates" if by == "step" else "Minutes")
    picture = io.BytesIO()
    figure.savefig(picture, format=format, dpi=120)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_file(output, picture.getvalue())
    log.info("Wrote %s", output)


def _curves(records: list[Record], key: str, by: str) -> Iterator[tuple[str | None, list[Any]]]:
    """Training's own, and one for each validation set."""
    for eval_set in sorted({r.get("eval_set", "") for r in records if key in r}):
        chosen = (r for r in records if key in r and r.get("eval_set", "") == eval_set)
        yield eval_set, [(record[by], record[key]) for record in chosen]


def _borders(records: list[Record], by: str) -> list[float]:
    """A stage's first update always has a record."""
    staged = pairwise(record for record in records if "stage" in record)
    return [new[by] - (by == "step") for old, new in staged if new["stage"] != old["stage"]]


def _records(run: Path, by: str) -> list[Record]:
    if not (run / METRICS_FILE).is_file():
        raise UserError(f"{run} has no {METRICS_FILE}; give the model_dir of a run")
    records = [r for r in map(_drawable, read_records(run)) if {"step", "loss"} <= set(r)]
    if by == "time":
        seconds = read_clock(run)
        if records and not seconds:
            raise UserError(f"{run} has no {CLOCK_FILE}, so its times are unknown; use --by step")
        records = [r | {"time": seconds[r["step"]] / 60} for r in records if r["step"] in seconds]
    if not records:
        raise UserError(f"{run} has recorded nothing yet; wait for its first update")
    return records


def _drawable(record: Record) -> Record:
    """Leaves out what no run writes."""
    if not re.fullmatch(r"[\w.-]*", name := str(record.get("eval_set", ""))):
        return {}
    numbers = {k: v for k, v in record.items() if type(v) in (int, float) and abs(v) < 1e100}
    return numbers | {"eval_set": name}
