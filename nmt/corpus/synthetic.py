"""`back_translate` and `distill`: a model writes the side that a corpus lacks, once."""

import json
import os
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from nmt.cache import Cache, digest, hold
from nmt.config.corpora import CorpusConfig
from nmt.config.data import DataConfig
from nmt.console import counter, log, warn
from nmt.corpus.pairs import file_digest
from nmt.errors import RunError, UserError
from nmt.files import remove_folder, sha256, write_file
from nmt.text import read_lines

TAG = "\U000f0040"  # opens a source that a model wrote (Caswell et al., 2019)
_VERSION = 2  # raise it when the same model would write other text
_FILE = "made.txt"
_CHUNK = 512  # lines; a killed job loses at most these


def made_side(name: str, corpus: CorpusConfig, data: DataConfig, model: str) -> str:
    """Returns the path of a cached file with the model's translation of each given line."""
    (given,) = corpus.files.paths
    cache = Cache(data.cache_dir)
    asked = data if corpus.distill else data.reversed_direction
    keywords = asked.model_dump(include={"source_language", "target_language"}, exclude_none=True)
    job = {"model": model, "keywords": keywords | corpus.decoding}
    key = [_VERSION, file_digest(given), _fingerprint(model), job["keywords"]]
    chunks = cache.root / f"unfinished-{digest(key)}"

    def build(folder: Path) -> None:
        hold(chunks)
        try:
            _make(name, given, job, chunks)
        except UserError as error:
            raise UserError(f"data.corpora.{name}: {error}") from None
        with open(folder / _FILE, "wb") as file:
            for number in range(len(list(chunks.glob("*.txt")))):
                file.write((chunks / f"{number}.txt").read_bytes())

    path = cache.folder("synthetic", key, build) / _FILE
    remove_folder(chunks)
    return str(path)


def _fingerprint(model: str) -> object:
    """Returns digests of a checkpoint's state or of another model's files, or a hub name."""
    path = Path(model)
    files = [*path.glob("state.json")] or [*path.glob("*"), *path.glob("[!.]*/*")]
    return {str(file.relative_to(path)): sha256(file) for file in files if file.is_file()} or model


def _make(name: str, given: str, job: dict[str, Any], chunks: Path) -> None:
    total = sum(1 for _ in read_lines(given))  # a fault in the file shows before any work is done
    chunks.mkdir(exist_ok=True)
    done = len(list(chunks.glob("*.txt")))
    going_on = f", from line {done * _CHUNK + 1:,}" if done else ""
    log.info("Translating the %s lines of %s with %s%s", f"{total:,}", name, job["model"], going_on)
    lines = islice(read_lines(given), done * _CHUNK, None)
    # In another process: planning comes before TensorFlow starts here, and the run needs all the
    # memory afterwards.
    command = [sys.executable, "-P", "-m", "nmt.inference.teacher", json.dumps(job)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    child = Popen(command, stdin=PIPE, stdout=PIPE, env=environment, process_group=0)
    try:
        with counter(f"Making {name}", "lines", total) as add:
            add(done * _CHUNK)
            while chunk := list(islice(lines, _CHUNK)):
                texts = _translated(chunk, done * _CHUNK + 1, child, job["model"])
                write_file(chunks / f"{done}.txt", "".join(f"{text}\n" for text in texts).encode())
                add(len(chunk))
                done += 1
    finally:
        child.kill()
        child.communicate()  # closes the pipes, and waits


def _translated(lines: list[str], first_line: int, child: Popen[bytes], model: str) -> list[str]:
    assert child.stdin and child.stdout
    with suppress(BrokenPipeError):  # sampling is seeded by each line's number
        child.stdin.write(json.dumps({"first_line": first_line, "lines": lines}).encode() + b"\n")
        child.stdin.flush()
    answer = json.loads(child.stdout.readline() or "{}")
    if not answer:
        raise RunError(f"{model} stopped translating; the same command goes on")
    if "fault" in answer:
        raise (UserError if answer["is_users"] else RunError)(answer["fault"])
    for message in answer["warnings"]:
        warn(f"{model}: {message}")
    return answer["texts"]
