"""Compiles a run's GPU programs for a card that need not be here, and prints the figures."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from nmt.config.resolver import Reading, resolve, users_layers
from nmt.errors import UserError
from nmt.planning.job import Job, longest_decoded
from nmt.runtime.cards import CARDS, MIB, card_name
from nmt.runtime.exceptions import as_our_errors
from nmt.runtime.start import start_tensorflow

_ROOT = Path(__file__).parents[2]


def compile_for(card: str, texts: dict[str, str]) -> dict[str, dict[str, Any]]:
    facts = map(str, (CARDS[card].mebibytes * MIB, *CARDS[card].capability))
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts.items():
            Path(folder, f"{name}.mlir").write_text(text)
        command = [os.environ["JAX_PYTHON"], "-m", "tools.gpu.compiler", card, *facts]
        files = [f"{folder}/{name}.mlir" for name in texts]
        done = subprocess.run([*command, *files], cwd=_ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"XLA could not compile the programs:\n{done.stderr[-4000:]}")
    return dict(zip(texts, map(json.loads, done.stdout.splitlines()), strict=True))


def report(job: Job, card: str, stablehlo: Path | None) -> dict[str, Any]:
    start_tensorflow()
    from tools.gpu.programs import GpuRun

    run = GpuRun(job, card)
    sizes = run.learner.micro_batcher.sizes
    steps = [f"accumulate_{size.shape.target}" for size in sizes]
    batches = run.learner.micro_batcher.blank_batches()
    programs = dict(zip(steps, map(run.accumulate, batches), strict=True))
    programs |= run.optimize() | {"decode": run.decode()}
    first = programs[steps[0]].text
    if stablehlo:
        stablehlo.write_text(first)
    figures = compile_for(card, {name: program.text for name, program in programs.items()})
    added = {name: f["temporary_bytes"] + f["new_output_bytes"] for name, f in figures.items()}
    validating = run.validation_bytes + added.pop("decode")
    training = run.lasting_bytes + max(added.values())
    places = [size.rows * size.shape.target for size in sizes]
    moved = [figures[name]["moved_bytes"] / n for name, n in zip(steps, places, strict=True)]
    return {
        "available_bytes": CARDS[card].available_bytes,
        "estimate_bytes": run.sizing.total,
        "compiled_bytes": max(training, validating if longest_decoded(run.plan) else 0),
        "training_bytes": training,
        "validation_bytes": validating,
        "micro_batch_tokens": places[0],
        "bytes_per_token": round(sum(m * size.share for m, size in zip(moved, sizes, strict=True))),
        "kernels": figures[steps[0]]["kernels"],
        "stablehlo_bytes": len(first.encode()),
        "compile_seconds": figures[steps[0]]["compile_seconds"],
        "precision": run.plan.config.train.precision,
        "programs": figures,
    }


def main() -> None:
    parser = argparse.ArgumentParser("tools/gpu-compile", description=__doc__)
    parser.add_argument("--config", nargs="+", action="extend", required=True, metavar="FILE")
    parser.add_argument("--device", required=True, metavar="CARD", help=", ".join(CARDS))
    parser.add_argument("--data_dir", metavar="DIR", help="a folder to look for data files in")
    parser.add_argument("--stablehlo", type=Path, metavar="FILE", help="keep the step's program")
    flags = parser.parse_args()
    try:
        with as_our_errors():
            job = Job(resolve(users_layers(flags.config), Reading(data_dir=flags.data_dir)))
            print(json.dumps(report(job, card_name(flags.device), flags.stablehlo)))
    except UserError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
