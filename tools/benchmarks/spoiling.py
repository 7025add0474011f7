"""Spoils pairs in the ways that real corpora are spoiled, each way in several forms."""

import random
import re
from collections.abc import Callable, Sequence

Pair = tuple[str, str]

_MARKUP = (
    '<div class="caption">{}</div>',
    "<p>{}</p>",
    '{} <a href="/more?id=7">&raquo;</a>',
    "{}<br />&nbsp;&nbsp;",
    "<td>{}</td><td></td>",
    "[b]{}[/b] [url=/index.php]",
)
_SYMBOLS = "#*|~^=+_@$%&<>{}[]\\/•►★©§¤"


class Spoiler:
    """`foreign` has, for each pair, a sentence in a third language."""

    def __init__(self, pairs: Sequence[Pair], foreign: Sequence[str], seed: int) -> None:
        self.pairs, self.foreign, self.chance = pairs, foreign, random.Random(seed)
        self.ways: dict[str, Callable[[int], Pair]] = {
            "copied": self._copied,
            "wrong language": lambda n: self._on_a_side(n, lambda *_: self.foreign[n]),
            "swapped": lambda n: self.pairs[n][::-1],
            "truncated": lambda n: self._on_a_side(n, self._truncated),
            "padded": lambda n: self._on_a_side(n, self._padded),
            "numbers": self._other_numbers,
            "junk": lambda n: self._on_a_side(n, self._junk),
            "misaligned": lambda n: self._on_a_side(n, lambda _, side: self._another(side)),
            "mojibake": self._mojibake,
        }

    def spoil(self, share: float) -> tuple[list[Pair], list[str | None]]:
        """Returns the corpus, and how each pair was spoiled. The ways take turns."""
        pairs, kinds = list(self.pairs), list[str | None]([None] * len(self.pairs))
        names, done = list(self.ways), 0
        for number in self.chance.sample(range(len(pairs)), len(pairs)):
            if done >= share * len(pairs):
                break
            kind = names[done % len(names)]
            spoiled = self.ways[kind](number)
            if spoiled != pairs[number]:
                pairs[number], kinds[number] = spoiled, kind
                done += 1
        return pairs, kinds

    def _on_a_side(self, number: int, change: Callable[[str, int], str]) -> Pair:
        source, target = self.pairs[number]
        if self.chance.random() < 0.3:
            return change(source, 0), target
        return source, change(target, 1)

    def _another(self, side: int) -> str:
        return self.chance.choice(self.pairs)[side]

    def _copied(self, number: int) -> Pair:
        source, target = self.pairs[number]
        text = target if self.chance.random() < 0.2 else source
        return text, self.chance.choice([text, text, text.lower().rstrip(".")])

    def _truncated(self, text: str, _: int) -> str:
        """Keeps 25% to 60% of the words, and sometimes the full stop."""
        words = text.split()
        kept = " ".join(words[: max(1, int(len(words) * self.chance.uniform(0.25, 0.6)))])
        keeps_stop = text.endswith(".") and self.chance.random() < 0.3
        return f"{kept}." if keeps_stop else kept

    def _padded(self, text: str, side: int) -> str:
        other, last = self._another(side), text.split()[-1]
        forms = f"{text} {other}", f"{other} {text}", f"{text} {text}", text + f" {last}" * 8
        return self.chance.choices(forms, [3, 1, 1, 1])[0]

    def _other_numbers(self, number: int) -> Pair:
        """Few sentences have a number, so both sides get one, after their first word."""
        values = self.chance.sample(range(2, self.chance.choice([20, 100, 3000])), 2)
        source, target = (
            re.sub(r" |$", f" {value} ", text, count=1).strip()
            for text, value in zip(self.pairs[number], values, strict=True)
        )
        return source, target

    def _junk(self, text: str, _: int) -> str:
        symbols = "".join(self.chance.choices(_SYMBOLS, k=self.chance.randint(5, 20)))
        markup = self.chance.choice(_MARKUP).format(text)
        return self.chance.choice([markup, markup, f"{text} {symbols}", symbols])

    def _mojibake(self, number: int) -> Pair:
        encoding = self.chance.choice(["latin-1", "cp1252"])
        source, target = (text.encode().decode(encoding, "replace") for text in self.pairs[number])
        return source, target
