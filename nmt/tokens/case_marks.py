"""Writes `Word` as a mark and `word`, so that both share their pieces (Berard et al., 2019).

The marks are rules inside the SentencePiece model, so any program that reads the model has them.
A word in capitals keeps them, since a mark for each letter would make it too long.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

MARK = "\ufdd1"  # a noncharacter, so it is in no text
_COVERAGE = 0.9995  # as SentencePiece's. A model does not learn a rarer letter.
_MOST_LETTERS = 128  # there is a rule for each two of them


def trainer_options(characters: Counter[str], folder: Path) -> dict[str, Any]:
    """Writes the rules for the commonest of these characters into `folder`."""
    letters = [letter for letter in _common(characters) if _has_a_capital(letter)][:_MOST_LETTERS]
    marking = {
        first.upper() + second: f"{MARK} {first}{second}"
        for first, second in product(letters, repeat=2)
    }
    # A model may also write a mark where no letter follows.
    unmarking = {MARK: "", f"{MARK} ": ""} | {f"{MARK} {own}": own.upper() for own in letters}
    return {
        # The marks make capitals rare, and a corpus may have no word to mark.
        "required_chars": MARK + "".join(letters) + "".join(letters).upper(),
        "normalization_rule_tsv": _written(marking, folder / "marking.tsv"),
        "denormalization_rule_tsv": _written(unmarking, folder / "unmarking.tsv"),
    }


def _common(characters: Counter[str]) -> Iterator[str]:
    """The commonest in lower case, until they cover nearly all of the text."""
    counts = Counter[str]()
    for character, count in characters.items():
        counts[character.lower()] += count
    uncovered = _COVERAGE * counts.total()
    for character, count in counts.most_common():
        if uncovered > 0:
            yield character
        uncovered -= count


def _has_a_capital(letter: str) -> bool:
    """False for `ß` and `ı`, whose capitals would not give them back."""
    return len(letter) == 1 and letter.upper() != letter and letter.upper().lower() == letter


def _written(rules: Mapping[str, str], path: Path) -> str:
    def code_points(text: str) -> str:
        return " ".join(f"{ord(character):X}" for character in text)

    path.write_text("".join(f"{code_points(a)}\t{code_points(b)}\n" for a, b in rules.items()))
    return str(path)
