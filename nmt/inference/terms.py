"""Gives a line its glossary terms only if the model misses one by itself.

A model finds most terms unaided, and then writes a better sentence than around words that it is
given.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nmt.inference.lines import Line, Translation
from nmt.tokens.codec import Codec


def following_terms(
    lines: Sequence[Line],
    codec: Codec,
    translate: Callable[[Sequence[Line], Codec], list[list[Translation]]],
) -> list[list[Translation]]:
    """The translations of each line, from the attempt whose best one misses fewer terms."""
    if codec.markup.glossary is None:
        return translate(lines, codec)

    def misses(line: Line, translations: list[Translation]) -> int:
        return len(codec.markup.missed_terms(line.text, translations[0].text))

    found = translate(lines, replace(codec, markup=codec.markup.without_terms()))
    missed = list(map(misses, lines, found))
    indices = [index for index, count in enumerate(missed) if count]
    if not indices:
        return found
    with_terms = codec.markup_in_use.with_carried_terms
    again = [Line(lines[index].number, with_terms(lines[index].text)) for index in indices]
    for index, aided in zip(indices, translate(again, codec), strict=True):
        if misses(lines[index], aided) < missed[index]:
            found[index] = aided
    return found
