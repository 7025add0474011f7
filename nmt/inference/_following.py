"""Gives a line its glossary terms only if the model misses one by itself.

A model finds most terms unaided, and then writes a better sentence than around words that it is
given.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from nmt.data.codec import Codec

Found = TypeVar("Found")


def following_terms(
    lines: Sequence[str],
    codec: Codec,
    translate: Callable[[Sequence[str], Codec], list[Found]],
    text_of: Callable[[Found], str],
) -> list[Found]:
    markup = codec._markup
    if markup.glossary is None:
        return translate(lines, codec)

    def missed(line: str, found: Found) -> int:
        return len(markup.missed_terms(line.strip(), text_of(found)))

    unaided = translate(lines, codec._without_terms)
    misses = list(map(missed, lines, unaided))
    if not any(misses):
        return unaided
    # The others become empty, and not fewer, since a line's number seeds its sampling.
    given = codec._markup_in_use.with_carried_terms
    again = [given(line) if count else "" for line, count in zip(lines, misses, strict=True)]
    aided = translate(again, codec)
    return [
        second if count and missed(line, second) < count else first
        for line, count, first, second in zip(lines, misses, unaided, aided, strict=True)
    ]
