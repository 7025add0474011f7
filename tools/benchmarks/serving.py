"""The suite for `nmt-main serve`: what it adds to CTranslate2, and what batching gains."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

import psutil

from nmt.config.schema import DEFAULT_SIZES
from nmt.interop.description import read_description
from nmt.text import read_lines
from tools.benchmarks import catalogs
from tools.benchmarks.bench import NMT, Bench
from tools.benchmarks.measure import header, measure, row, spread
from tools.benchmarks.text import PREFIX
from tools.server import running

SENTENCES = 128
Translate = Callable[[Sequence[str]], list[str]]


def serving(bench: Bench) -> None:
    """t5-small served, beside bare CTranslate2, and to 16 clients beside one"""
    export = bench.folder / "t5-export"
    flags = ["--checkpoint_path", catalogs.MODEL, "--set", f"data.source_prefix={PREFIX}"]
    flags += ["--source_language", "en", "--target_language", "de", "--format", "ctranslate2"]
    measure([*NMT, "export", *flags, "--output_dir", export], bench.folder)
    sentences = list(read_lines(bench.data / "val.en.gz"))[:SENTENCES]
    command = [*NMT, "serve", "--checkpoint_path", str(export), "--set", "infer.threads=1"]
    with running(command, bench.folder / "serve.log") as server:
        served = partial(_post, server.url)
        ways: dict[str, Translate] = {
            "Bare CTranslate2, one call": _bare(export),
            "Served, one request": served,
            "Served, one client": partial(_singly, served, 1),
            "Served, 16 clients": partial(_singly, served, 16),
        }
        _compare(ways, sentences, bench.rounds, psutil.Process(server.process.pid))


def _compare(
    ways: dict[str, Translate], sentences: list[str], rounds: int, server: psutil.Process
) -> None:
    """Processor time is the server's and the clients' together."""

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), time.process_time() + sum(server.cpu_times()[:2])

    speeds: dict[str, list[list[float]]] = {name: [] for name in ways}
    answers = {name: translate(sentences[:2]) for name, translate in ways.items()}  # to warm up
    for _ in range(rounds):
        for name, translate in ways.items():
            before = clocks()
            answers[name] = translate(sentences)
            seconds = (end - start for start, end in zip(before, clocks(), strict=True))
            speeds[name].append([len(sentences) / own for own in seconds])
    header("", "Sentences/s", "For each processor second", "Same answers as one client")
    for name, results in speeds.items():
        wall, processor = zip(*results, strict=True)
        same = sum(map(str.__eq__, answers[name], answers["Served, one client"]))
        row(name, f"{statistics.median(wall):.1f}", spread(processor, 1), same)


def _bare(export: Path) -> Translate:
    """Tokens in and text out, with nmt's search and batch size."""
    import ctranslate2

    codec = read_description(export).codec
    translator = ctranslate2.Translator(str(export), intra_threads=1)
    sources, ids = codec.source.tokens(), {t: i for i, t in enumerate(codec.target.tokens())}

    def translate(texts: Sequence[str]) -> list[str]:
        batch = [
            [sources[i] for i in codec.frame_source(own)] for own in codec.source.encode([*texts])
        ]
        found = translator.translate_batch(
            batch, beam_size=1, max_batch_size=DEFAULT_SIZES["examples"]
        )
        return [codec.target.decode([ids[t] for t in own.hypotheses[0]]) for own in found]

    return translate


def _post(url: str, texts: Sequence[str]) -> list[str]:
    body = json.dumps({"q": texts, "source": "en", "target": "de"}).encode()
    with urlopen(Request(f"{url}/translate", body, {"Content-Type": "application/json"})) as answer:
        return json.load(answer)["translatedText"]


def _singly(translate: Translate, clients: int, texts: Sequence[str]) -> list[str]:
    """Each client sends one sentence, and the next when that is answered."""
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(lambda text: translate([text])[0], texts))
