"""`report`: the curves of one run or several, in one picture."""

import io
import re
from collections.abc import Sequence
from itertools import cycle, pairwise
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
    """`by` is the x axis: "step" or "time"."""
    if (format := output.suffix[1:].lower()) not in ("png", "svg"):
        raise UserError(f"--output: {output} must end in .png or .svg")
    runs = {name: _records(Path(name), by) for name in folders}
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise UserError("report needs Matplotlib: pip install matplotlib") from None
    keys = [key for key in _PANELS if any(key in r for records in runs.values() for r in records)]
    figure = Figure(figsize=(8, 2.4 * len(keys)), layout="constrained")
    panels = figure.subplots(len(keys), sharex=True, squeeze=False)[:, 0]
    for axes, key in zip(panels, keys, strict=True):
        for number, (name, records) in enumerate(runs.items()):
            _draw_run(axes, name, f"C{number % 10}", records, key, by)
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


def _draw_run(axes: Any, name: str, color: str, records: list[Record], key: str, by: str) -> None:
    """Draws training's own curve solid, and each validation set's dashed."""
    for old, new in pairwise(record for record in records if "stage" in record):
        if new["stage"] != old["stage"]:  # a stage's first update always has a record
            border = new[by] - 1 if by == "step" else new[by]
            axes.axvline(border, color=color, linestyle=":", gid="stage-border")
    points: dict[str, list[tuple[float, float]]] = {}
    for record in records:
        if key in record:
            points.setdefault(record["eval_set"], []).append((record[by], record[key]))
    markers = cycle("osD^v")
    for eval_set in sorted(points):
        if eval_set:
            label, style = f"{name}, {eval_set}", f"{next(markers)}--"
        else:
            label, style = name, ".-" if len(points[eval_set]) == 1 else "-"
        # Matplotlib hides a label that begins with `_`, and reads `$` as mathematics.
        label = f" {label}".replace("$", r"\$")
        axes.plot(*zip(*points[eval_set], strict=True), color + style, label=label)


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
    """The record's numbers and its `eval_set`, without what a damaged file may hold."""
    if not re.fullmatch(r"[\w.-]*", name := str(record.get("eval_set", ""))):
        return {}
    numbers = {k: v for k, v in record.items() if type(v) in (int, float) and abs(v) < 1e100}
    return numbers | {"eval_set": name}
