"""What fits each card when NLLB is tuned: by the plan's estimate, and by the compiler."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

from nmt.config.resolver import resolve, users_layers
from nmt.planning.planner import plan_run
from nmt.planning.ways_to_tune import strongest_way
from nmt.runtime.backend import named_device
from nmt.runtime.cards import CARDS
from nmt.text import read_lines
from tools.benchmarks.bench import Bench
from tools.benchmarks.blank_models import NLLB, PREFIXES, blank_nllb, learn_pieces
from tools.benchmarks.measure import header, megabytes, row
from tools.configs import with_keys

_PIECES = 20_000  # of which Multi30k uses 18,000; the shortlist adds 2,000
_ADAFACTOR = {"params": {"optimizer": "Adafactor"}}
_FROZEN = {"params": {"freeze_variables": ["encoder", "embeddings"]}}
_RECOMPUTED = {"train": {"recompute": True}}
# The smallest card for each way, with the keys that `check` advises there.
SMALLEST: dict[str, tuple[str, str, list[dict[str, Any]]]] = {
    "NLLB-600M, frozen encoder": ("600M", "gtx1650", [_ADAFACTOR, _FROZEN, _RECOMPUTED]),
    "NLLB-600M, whole": ("600M", "rtx2060", [_ADAFACTOR]),
    "NLLB-1.3B, whole": ("1.3B", "rtx3060", [_ADAFACTOR, _RECOMPUTED]),
}
_MARKS = {"Adafactor": "*A*", "recompute": "*R*", "int8": "*I*"}


def nllb_run(folder: Path, data: Path, size: str, *keys: dict[str, Any]) -> Path:
    """Writes the config of a run that tunes a model of that shape on Multi30k, from `data`."""
    pieces, model = folder / "pieces.model", folder / f"nllb-{size}"
    if not pieces.exists():
        lines = [*read_lines(data / "train.en.gz"), *read_lines(data / "train.de.gz")]
        pieces.write_bytes(learn_pieces(lines, _PIECES))
    if not model.exists():
        blank_nllb(model, size, pieces.read_bytes())
    files = {
        "train_features_file": f"{data}/train.en.gz",
        "train_labels_file": f"{data}/train.de.gz",
    }
    config = {"model_dir": f"{folder}/run", "data": files | PREFIXES}
    config["train"] = {"init_from": str(model), "precision": "auto"}
    for more in keys:
        config = with_keys(config, more)
    (folder / "run.yml").write_text(json.dumps(config))
    return folder / "run.yml"


def compiled(config: Path | str, card: str) -> dict[str, Any]:
    tool = Path(__file__).parents[1] / "gpu-compile"
    command = [str(tool), "--config", str(config), "--device", card]
    return json.loads(subprocess.check_output(command))


def cards(bench: Bench) -> None:
    """the strongest way to tune NLLB on each card, and three of them by the compiler"""
    plans = [
        plan_run(resolve(users_layers(nllb_run(bench.folder, bench.data, size))), None)
        for size in NLLB
    ]
    header("Card (GiB)", *(f"NLLB-{size}" for size in NLLB))
    for name in sorted(CARDS, key=lambda name: CARDS[name].available_bytes):
        ways = (_in_short(str(strongest_way(plan, named_device(name)))) for plan in plans)
        row(f"`{name}` ({CARDS[name].mebibytes / 1024:.0f})", *ways)

    print()
    header(
        "Model",
        "Card",
        "Tokens in a micro-batch",
        "Usable MB",
        "Training",
        "Validation",
        "Estimate",
    )
    for name, (size, card, keys) in SMALLEST.items():
        figures = compiled(nllb_run(bench.folder, bench.data, size, *keys), card)
        error = figures["estimate_bytes"] / figures["compiled_bytes"] - 1
        sizes = named_device(card).memory, figures["training_bytes"], figures["validation_bytes"]
        row(
            name,
            f"`{card}`",
            figures["micro_batch_tokens"],
            *map(megabytes, sizes),
            f"{error:+.0%}",
        )


def _in_short(advice: str) -> str:
    way = re.search("whole|frozen encoder|LoRA", advice)
    marks = (mark for key, mark in _MARKS.items() if key in advice)
    return " ".join([way[0][0].upper() + way[0][1:], *marks]) if way else "No"
