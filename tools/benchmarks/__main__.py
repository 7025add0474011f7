import argparse
import os
import tempfile
from pathlib import Path

from tools.benchmarks import (
    cards,
    catalogs,
    cleaning,
    confidence,
    documents,
    glossary,
    race,
    reading,
    recipes,
    rows,
    serving,
    small_corpora,
    suites,
    text,
    throughput,
    tuning,
    workers,
)
from tools.benchmarks.bench import Bench

SUITES = {
    "speed": suites.speed,
    "peers": throughput.peers,
    "base": throughput.base,
    "bfloat16": throughput.bfloat16,
    "race": race.race,
    "tail": throughput.tail,
    "lengths": rows.lengths,
    "packing": rows.packing,
    "pipeline": rows.pipeline,
    "accumulation": suites.accumulation,
    "memory": suites.memory,
    "estimate": suites.estimate,
    "preparation": suites.preparation,
    "reading": reading.reading,
    "cleaning": cleaning.cleaning,
    "tuning": tuning.tuning,
    "catalogs": catalogs.catalogs,
    "text": text.text,
    "documents": documents.documents,
    "serving": serving.serving,
    "glossary": glossary.glossary,
    "confidence": confidence.confidence,
    "small-corpora": small_corpora.small_corpora,
    "recipes": recipes.recipes,
    "cards": cards.cards,
    "nllb": tuning.nllb,
    "workers": workers.workers,
    "backups": workers.backups,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tools/benchmark",
        epilog="\n".join(f"{name:<14}{suite.__doc__}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="default: all of them")
    parser.add_argument("--rounds", type=int, default=3, help="alternating runs for each speed")
    data = Path(os.environ.get("NMT_TEST_DATA", "../shared/data"), "multi30k")
    parser.add_argument("--data", type=Path, default=data, help="has train.en.gz and train.de.gz")
    flags = parser.parse_args()
    if unknown := set(flags.suites) - set(SUITES):
        parser.error(f"no suite is named {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    if not (flags.data / "train.en.gz").exists():
        parser.error(f"Multi30k is not in {flags.data}; name its folder with --data")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), flags.data.resolve(), flags.rounds)
        for name in flags.suites or SUITES:
            print(f"\n## {name}\n", flush=True)
            SUITES[name](bench)


main()
