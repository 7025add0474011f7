"""Trains one model on Multi30k for a few updates, with nmt or with OpenNMT-tf."""

import json
import re
import shutil
import statistics
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import yaml

from nmt.text import read_lines
from nmt.tokens.subwords import Subwords, learn_subwords
from nmt.tokens.words import SPECIAL, dump_vocabulary
from tools.benchmarks.measure import Process, Run, measure
from tools.benchmarks.peers import opennmt_command
from tools.configs import with_keys

NMT = [sys.executable, "-m", "nmt"]
MAXIMUM_LENGTH = 256  # tokens; with their own limits, the trainers would drop different pairs


class Shape(NamedTuple):
    num_layers: int
    num_units: int
    num_heads: int
    ffn_inner_dim: int

    def __str__(self) -> str:
        return f"{self.num_layers}+{self.num_layers} × {self.num_units}"

    @property
    def model(self) -> dict[str, Any]:
        """nmt's `model` section for it."""
        others = {"share_embeddings": "all", "attention_dropout": 0, "ffn_dropout": 0}
        return self._asdict() | others


SMALL, MEDIUM, BASE = Shape(4, 128, 4, 256), Shape(3, 256, 4, 1024), Shape(6, 512, 8, 2048)


@dataclass
class Bench:
    folder: Path
    data: Path
    rounds: int

    @cached_property
    def subwords(self) -> Subwords:
        return Subwords(learn_subwords(self._lines("train.en") + self._lines("train.de"), 8000))

    @cached_property
    def pieces(self) -> dict[str, str]:
        """The `data` section that all trainers get: the corpus, cut into 8,000 joint pieces."""
        (self.folder / "vocab").write_bytes(dump_vocabulary(SPECIAL + self.subwords.tokens()[4:]))
        return {
            "train_features_file": self.cut("train.en"),
            "train_labels_file": self.cut("train.de"),
            "source_vocabulary": "vocab",
            "target_vocabulary": "vocab",
        }

    @property
    def tokens(self) -> list[str]:
        """The vocabulary, whose first three tokens are OpenNMT-tf's special ones."""
        return list(read_lines(self.folder / self.pieces["source_vocabulary"]))

    @property
    def files(self) -> list[str]:
        return [self.pieces["train_features_file"], self.pieces["train_labels_file"]]

    def cut(self, name: str) -> str:
        """Writes one of the corpus's files in pieces. Returns its name in the folder."""
        tokens, sentences = self.subwords.tokens(), self.subwords.encode(self._lines(name))
        text = "".join(" ".join(tokens[i] for i in ids) + "\n" for ids in sentences)
        (self.folder / f"{name}.pieces").write_text(text, encoding="utf-8")
        return f"{name}.pieces"

    @property
    def environment(self) -> dict[str, str]:
        return {"NMT_CACHE_DIR": str(self.folder / "cache")}

    @property
    def raw(self) -> dict[str, str]:
        files = {"train_features_file": "train.en.gz", "train_labels_file": "train.de.gz"}
        return {key: str(self.data / name) for key, name in files.items()}

    def command(
        self,
        verb: str,
        config: dict[str, Any],
        *files: str | Path,
        program: Sequence[str] = NMT,
        flags: Sequence[str] = (),
        keeps_checkpoints: bool = False,
    ) -> tuple[Process, Path]:
        """Runs nmt in a new run folder, with `config` over `files`."""
        run = Path(mkdtemp(dir=self.folder))
        (run / "run.yml").write_text(yaml.safe_dump(config | {"model_dir": str(run)}))
        command = [*program, verb, "--config", *files, run / "run.yml", *flags]
        process = measure(command, self.folder, **self.environment)
        for checkpoint in () if keeps_checkpoints else run.glob("ckpt-*"):
            shutil.rmtree(checkpoint)
        return process, run

    def timed(
        self, config: dict[str, Any], under: Sequence[str] = (), flags: Sequence[str] = ()
    ) -> Run:
        process, run = self.command("train", config, program=[*under, *NMT], flags=flags)
        records = summaries(run)[2:] or summaries(run)[1:]
        speed, share = (
            statistics.mean(record.get(key, 0) for record in records)
            for key in ("target_tokens_per_second", "reduction_share")
        )
        return Run(speed, process.first("step 1/")[0], process.peak, share)

    def config(self, shape: Shape, steps: int, **train: Any) -> dict[str, Any]:
        return with_keys({"auto_config": True, "model": shape.model}, self._shared(steps, train))

    def ours(self, shape: Shape, steps: int, **train: Any) -> Run:
        return self.timed(self.config(shape, steps, **train))

    def peer(self, shape: Shape, steps: int, tuning: Mapping[str, str] = {}, **train: Any) -> Run:
        process = self.peer_command(shape, self._shared(steps, train), ["train"], tuning)
        log = "".join(line for _, line in process.lines)
        speeds = [float(speed) for speed in re.findall(r"\((?:\d+) source, (\d+) target\)", log)]
        return Run(
            statistics.mean(speeds[1:] or speeds),
            process.first("Saved checkpoint")[0],
            process.peak,
        )

    def peer_command(
        self, shape: Shape, config: dict[str, Any], verb: Sequence[str], tuning: Mapping[str, str]
    ) -> Process:
        """Runs OpenNMT-tf in a new run folder."""
        run = Path(mkdtemp(dir=self.folder))
        (run / "run.yml").write_text(yaml.safe_dump(config | {"model_dir": str(run)}))
        model = Path(__file__).with_name("opennmt_model.py")
        flags: list[str | Path] = ["--model", model, "--config", run / "run.yml", "--auto_config"]
        command = [opennmt_command(), *flags, *verb]
        return measure(command, self.folder, SHAPE=json.dumps(shape._asdict()), **tuning)

    def _lines(self, name: str) -> list[str]:
        return [line.strip() for line in read_lines(self.data / f"{name}.gz")]

    def _shared(self, steps: int, train: dict[str, Any]) -> dict[str, Any]:
        """On top of `auto_config`, which means the same recipe to both."""
        keys = {
            "max_step": steps,
            "save_summary_steps": max(steps // 4, 1),
            "average_last_checkpoints": 0,
            "maximum_features_length": MAXIMUM_LENGTH,
            "maximum_labels_length": MAXIMUM_LENGTH,
        }
        return {"data": self.pieces, "train": keys | train}


def summaries(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
