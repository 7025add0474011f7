"""Writes a synthetic English-German corpus: `python tools/demo_corpus.py FOLDER`.

The German has gender, three cases, verb-final clauses and units before tens, so copying word by
word does not translate it. No sentence occurs twice, so none of the test set is seen in training.
"""

import random
import sys
from pathlib import Path
from typing import NamedTuple

SIZES = {"train": 20_000, "val": 200, "test": 300}


class Noun(NamedTuple):
    english: str
    english_plural: str
    gender: str
    german: str
    german_plural: str


def _table(text: str) -> list[list[str]]:
    return [entry.split() for entry in text.split(",")]


BEINGS = [
    Noun(*entry)
    for entry in _table(
        "dog dogs m Hund Hunde, man men m Mann Männer, teacher teachers m Lehrer Lehrer,"
        "bird birds m Vogel Vögel, king kings m König Könige, woman women f Frau Frauen,"
        "cat cats f Katze Katzen, mouse mice f Maus Mäuse, sister sisters f Schwester Schwestern,"
        "child children n Kind Kinder, horse horses n Pferd Pferde, girl girls n Mädchen Mädchen"
    )
]
THINGS = [
    Noun(*entry)
    for entry in _table(
        "apple apples m Apfel Äpfel, ball balls m Ball Bälle, key keys m Schlüssel Schlüssel,"
        "flower flowers f Blume Blumen, lamp lamps f Lampe Lampen, bag bags f Tasche Taschen,"
        "book books n Buch Bücher, picture pictures n Bild Bilder, boat boats n Boot Boote"
    )
]
ADJECTIVES = _table("small klein, big groß, old alt, beautiful schön, grey grau, strange seltsam")
# English and German, singular and plural, and the case of the object.
VERBS = _table(
    "sees see sieht sehen acc, finds find findet finden acc, paints paint malt malen acc,"
    "needs need braucht brauchen acc, carries carry trägt tragen acc, loves love liebt lieben acc,"
    "helps help hilft helfen dat, follows follow folgt folgen dat, thanks thank dankt danken dat"
)
CONJUNCTIONS = _table("because weil, although obwohl, while während, if wenn")
UNITS = _table("two zwei, three drei, four vier, five fünf, six sechs, seven sieben, eight acht")
TENS = _table("twenty zwanzig, thirty dreißig, forty vierzig, fifty fünfzig, ninety neunzig")
# By case, then by gender m, f, n: the article, and the adjective's ending after it.
DEFINITE = {
    "nom": "der e, die e, das e",
    "acc": "den en, die e, das e",
    "dat": "dem en, der en, dem en",
}
INDEFINITE = {
    "nom": "ein er, eine e, ein es",
    "acc": "einen en, eine e, ein es",
    "dat": "einem en, einer en, einem en",
}


def _number(chance: random.Random) -> tuple[str, str]:
    unit, ten = chance.choice(UNITS), chance.choice(TENS)
    english, german = chance.choice([unit, ten, [f"{ten[0]}-{unit[0]}", f"{unit[1]}und{ten[1]}"]])
    return english, german


def _phrase(chance: random.Random, nouns: list[Noun], case: str) -> tuple[str, str, bool]:
    noun, plural = chance.choice(nouns), chance.random() < 0.3
    if plural:
        determiner, article = _number(chance)
        ending, names = "en" if case == "dat" else "e", [noun.english_plural, noun.german_plural]
        names[1] += "n" * (case == "dat" and not names[1].endswith("n"))
    else:
        determiner, forms = chance.choice([("the", DEFINITE), ("a", INDEFINITE)])
        article, ending = _table(forms[case])["mfn".index(noun.gender)]
        names = [noun.english, noun.german]
    if chance.random() < 0.5:
        adjective = chance.choice(ADJECTIVES)
        names = [f"{adjective[0]} {names[0]}", f"{adjective[1]}{ending} {names[1]}"]
    determiner += "n" * (determiner == "a" and names[0][0] in "aeiou")
    return f"{determiner} {names[0]}", f"{article} {names[1]}", plural


def _clause(chance: random.Random, verb_last: bool) -> tuple[str, str]:
    *verb, case = chance.choice(VERBS)
    subject, subjekt, plural = _phrase(chance, BEINGS, "nom")
    thing, objekt, _ = _phrase(chance, BEINGS if case == "dat" else BEINGS + THINGS, case)
    rest = [objekt, verb[2 + plural]] if verb_last else [verb[2 + plural], objekt]
    return f"{subject} {verb[plural]} {thing}", " ".join([subjekt, *rest])


def sentence_pairs(count: int, seed: int = 0) -> list[tuple[str, str]]:
    chance, pairs = random.Random(seed), dict[str, str]()
    while len(pairs) < count:
        english, german = _clause(chance, verb_last=False)
        if chance.random() < 0.5:
            conjunction, clause = chance.choice(CONJUNCTIONS), _clause(chance, verb_last=True)
            english += f" {conjunction[0]} {clause[0]}"
            german += f", {conjunction[1]} {clause[1]}"
        pairs[f"{english[0].upper()}{english[1:]}."] = f"{german[0].upper()}{german[1:]}."
    return list(pairs.items())


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pairs = sentence_pairs(sum(SIZES.values()))
    random.Random(0).shuffle(pairs)
    for name, size in SIZES.items():
        part, pairs = pairs[:size], pairs[size:]
        for side, language in enumerate(("en", "de")):
            text = "".join(f"{pair[side]}\n" for pair in part)
            (folder / f"{name}.{language}").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
