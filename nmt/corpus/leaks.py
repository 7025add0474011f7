"""Finds validation sentences that are also trained on, which makes a run's scores look too good."""

import json
from collections.abc import Iterator, Mapping, Sequence

from nmt.cache import Cache
from nmt.console import counter
from nmt.corpus.cleaning import CleanedText
from nmt.corpus.pairs import Pair, ParallelText


def leaks(
    texts: Sequence[ParallelText], eval_sets: Mapping[str, Sequence[Pair]], tolerated: float = 0
) -> Iterator[str]:
    """Describes each set of which more than the `tolerated` share is in training."""
    sources = {pair.source for pairs in eval_sets.values() for pair in pairs} - {""}
    leaked = {source for text in texts for source in _trained_on(sources, text)}
    for name, pairs in eval_sets.items():
        lines = [number for number, pair in enumerate(pairs, 1) if pair.source in leaked]
        if len(lines) > tolerated * len(pairs):
            yield (
                f"{len(lines):,} of the {len(pairs):,} sentences of the {name} set are also in "
                f"training (the first is on line {lines[0]}), so it scores too well; remove them "
                "from either, or set data.clean: true"
            )


def _trained_on(sources: set[str], text: ParallelText) -> list[str]:
    if not sources or (isinstance(text, CleanedText) and text.rules.validation):
        return []  # that rule has dropped them, so the corpus need not be read

    def search() -> bytes:
        found = set()
        with counter(f"Comparing {text} with the validation sets") as add:
            for pair in text:
                add(1)
                if pair.source in sources:
                    found.add(pair.source)
        return json.dumps(sorted(found)).encode()

    key = [text.identity, sorted(sources)]
    return json.loads(Cache(text.config.cache_dir).value("leaks", key, search))
