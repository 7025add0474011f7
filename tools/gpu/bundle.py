"""Writes a folder whose one command checks our GPU programs, and needs only JAX."""

import argparse
import gzip
import json
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nmt.batching.updates import PlannedUpdate
from nmt.config.resolver import resolve, users_layers
from nmt.distributed.team import Team
from nmt.planning.job import Job
from nmt.runtime.backend import Device
from nmt.runtime.start import start_tensorflow
from tools.demo_corpus import sentence_pairs

if TYPE_CHECKING:
    from tools.gpu.programs import GpuRun, Program

PRECISIONS = ("float32", "bfloat16", "float16")
_SCRIPTS = ("run.py", "stablehlo.py", "torch_peer.py")
_SMALL = {"num_layers": 2, "num_units": 64, "num_heads": 4, "ffn_inner_dim": 128}
_ROWS, _BASE_ROWS, _BASE_VOCABULARY = 8, 128, 32000


class Bundle:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self.scratch = folder, scratch
        pairs = sentence_pairs(4000)
        for name, part in (("train", pairs[16:]), ("val", pairs[:16])):
            (scratch / f"{name}.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in part), "utf-8")

    def check(self, precision: str) -> dict[str, Any]:
        """One update of a small model, with what TensorFlow makes of it in float32 on the CPU."""
        whole, part = (self._run(_SMALL, precision, rows) for rows in (_ROWS, 3))
        update = next(whole.plan.stream.updates(whole.plan.start.cursor))
        case = self._case(f"small-{precision}", whole, with_values=True)
        case["splits"] = [self._split(f"small-{precision}", run, update) for run in (whole, part)]
        if precision == "float32":
            case["decode"] = self._reference(whole, update)
        return case

    def speed(self, precision: str) -> dict[str, Any]:
        """Transformer-base. Its weights are drawn where it runs."""
        run = self._run({}, precision, _BASE_ROWS, _BASE_VOCABULARY)
        update = next(run.plan.stream.updates(run.plan.start.cursor))
        case = self._case(f"base-{precision}", run, with_values=False)
        case["splits"] = [self._split(f"base-{precision}", run, update)]
        return case | {
            "tokens": update.tokens("target"),
            "estimate_bytes": run.sizing.total,
            "model": run.plan.layout.config.model_dump() | {"vocabulary": _BASE_VOCABULARY},
        }

    def _run(self, model: dict[str, int], precision: str, rows: int, words: int = 0) -> "GpuRun":
        from tools.gpu.programs import GpuRun

        data: dict[str, Any] = {"train_file": str(self.scratch / "train.tsv")}
        if words:
            known = sorted(set((self.scratch / "train.tsv").read_text("utf-8").split()))
            tokens = ["<blank>", "<s>", "</s>", *known, *(f"#{n}" for n in range(words))]
            (path := self.scratch / "words").write_text("\n".join(tokens[: words - 1]), "utf-8")
            data |= {"source_vocabulary": str(path), "target_vocabulary": str(path)}
        else:
            data |= {"eval_file": str(self.scratch / "val.tsv"), "subwords": {"vocab_size": 500}}
        config = {
            "model_dir": str(self.scratch / "run"),
            "model": {"type": "Transformer", "share_embeddings": "all", **model},
            "data": data | {"cache_dir": str(self.scratch / "cache")},
            "params": {
                "optimizer": "Adam",
                # With a smaller one, rounding would decide the signs of small steps.
                "optimizer_params": {"epsilon": 1e-3},
                "learning_rate": 1e-3,
                "label_smoothing": 0.1,
                "beam_width": 2,
                "maximum_decoding_length": 12,
            },
            "train": {
                "precision": precision,
                "batch_type": "tokens",
                "batch_size": 64 * rows,
                "effective_batch_size": 64 * max(rows, _ROWS),
                "max_step": 1,
            },
        }
        return GpuRun(Job(resolve(users_layers(config))), "h100", with_weights=not words)

    def _case(self, name: str, run: "GpuRun", with_values: bool) -> dict[str, Any]:
        stored = {k: v.numpy() for k, v in run.variables.items() if with_values or v.shape.rank < 2}
        np.savez_compressed(self.folder / f"{name}.npz", **stored)
        return {
            "name": name,
            "precision": run.plan.config.train.precision,
            "drawn": {k: list(v.shape) for k, v in run.variables.items() if k not in stored},
            **{step: self._keep(f"{name}-{step}", p) for step, p in run.optimize().items()},
        }

    def _split(self, name: str, run: "GpuRun", update: PlannedUpdate) -> dict[str, Any]:
        """Keeps the update in the run's micro-batches, and the program that takes them."""
        batches = list(update.batch().micro_batches(run.sizing.rows))
        name = f"{name}-{run.sizing.rows}-rows"
        fields = zip(*(batch[:9] for batch in batches), strict=True)  # without the empty links
        np.savez_compressed(self.folder / f"{name}.npz", *map(np.stack, fields))
        return self._keep(name, run.accumulate(batches[0]))

    def _reference(self, run: "GpuRun", update: PlannedUpdate) -> dict[str, Any]:
        from nmt.decoding.search import Search
        from nmt.training.learner import Learner

        plan, cpu = run.plan, Device("CPU", 0).backend
        learner = Learner(plan, _ROWS, Team(), cpu)
        lines = [pair.source for pairs in plan.eval_sets.values() for pair in pairs]
        sources = [plan.codec.frame_source(ids) for ids in plan.codec.source.encode(lines)]
        cpu_search = Search(learner.model.for_inference(), plan.codec, plan.config.params)
        found = cpu_search.beam_search(sources, 1)
        for batch in update.batch().micro_batches(_ROWS):
            learner.train_op.accumulate(batch)
        values = {v.name.removesuffix(":0"): v.numpy() for v in learner.train_op.pending.variables}
        learner.train_op.apply()
        values |= {name: weight.numpy() for name, weight in learner.model.weights.items()}
        np.savez_compressed(self.folder / "cpu.npz", **values)

        search: Any = run.engine().searcher(plan.codec, plan.config.params)
        given = search.inputs(sources)
        np.savez_compressed(self.folder / "decode.npz", *given)
        program = self._keep("decode", run.export(search.program, [*given, 1]))
        return program | {"scores": [float(best.score) for best, *_ in found]}

    def _keep(self, name: str, program: "Program") -> dict[str, Any]:
        (self.folder / f"{name}.mlir.gz").write_bytes(gzip.compress(program.text.encode()))
        return {"name": name, "inputs": program.inputs, "updated": program.updated}


def main() -> None:
    parser = argparse.ArgumentParser("tools/gpu-bundle", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("build/gpu-bundle"))
    folder = parser.parse_args().folder
    if folder.exists() and any(folder.iterdir()) and not (folder / "stablehlo.py").exists():
        parser.error(f"{folder} is not empty, and is not an earlier bundle; choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    for script in _SCRIPTS:
        shutil.copy(Path(__file__).with_name(script), folder)
    start_tensorflow()
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Bundle(folder, Path(scratch))
        cases = {
            "checks": [bundle.check(precision) for precision in PRECISIONS],
            "speeds": [bundle.speed(precision) for precision in PRECISIONS[:2]],
        }
    (folder / "cases.json").write_text(json.dumps(cases))
    size = sum(file.stat().st_size for file in folder.iterdir())
    print(f"Wrote {folder} ({size / 1e6:.0f} MB). Where JAX is installed: python {folder}/run.py")


if __name__ == "__main__":
    main()
