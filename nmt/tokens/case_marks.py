"""Writes `Word` as a mark and `word`, so that both share their pieces (Berard et al., 2019).

The marks are rules inside the SentencePiece model, so any program that reads the model has them.
A word in capitals keeps them, since a mark for each letter would make it too long.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import product
from pathlib import Path

MARK = "\ufdd1"  # a noncharacter, so it is in no text
_MOST_CHARACTERS = 200  # there is a rule for each two letters among them


def trainer_options(characters: Counter[str], folder: Path) -> dict[str, str]:
    """Writes the rules for the commonest of these characters into `folder`."""
    lower = dict.fromkeys(own.lower() for own, _ in characters.most_common(_MOST_CHARACTERS))
    letters = [letter for letter in lower if _has_a_capital(letter)]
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


def _has_a_capital(letter: str) -> bool:
    """False for `ß` and `ı`, whose capitals would not give them back."""
    return len(letter) == 1 and letter.upper() != letter and letter.upper().lower() == letter


def _written(rules: Mapping[str, str], path: Path) -> str:
    def code_points(text: str) -> str:
        return " ".join(f"{ord(character):X}" for character in text)

    path.write_text("".join(f"{code_points(a)}\t{code_points(b)}\n" for a, b in rules.items()))
    return str(path)
