"""Edits SubRip and WebVTT in the source. pysubs2 would write them without notes or cue settings."""

import html
import re
from itertools import chain
from typing import NamedTuple

import pysubs2
import regex

from nmt.errors import UserError
from nmt.inference.documents import prose
from nmt.inference.documents.html import escape

_LONGEST_PAUSE = 2000  # milliseconds, within a sentence
_LONGEST_CLAUSE = 200  # characters; a model loses text from captions that have no punctuation
_TIMES = r"[ \t]*\d+[:.,][\d:.,]+[ \t]*-+>.*"  # loosely, so that a faulty line is not text
_NUMBER = r"[ \t\ufeff]*\d+[ \t]*\n"
_CUE = {  # WebVTT's text ends at an empty line, and SubRip's only at the next cue
    "vtt": rf"(?m)^(?P<times>{_TIMES}\n?)(?P<text>(?:(?!{_TIMES}).+\n?)*)",
    "srt": rf"(?m)^(?P<times>{_TIMES}\n?)(?P<text>(?:(?!(?:{_NUMBER})?{_TIMES}).*\n?)*)",
}
_VOICE = r"<v[ .][^<>]*>"
_TAG = r"<[/\w][^<>\n\0]*>|\{\\[^{}\0]*\}"
# A passage's cues are joined by NUL. Italics or an ellipsis that span a break are a part of it.
_END, _ELLIPSIS = r"[\n\0]", r"(?:\.\.\.|…)"
_BREAK = rf"(?:</\w+>)+{_END}(?:<\w[^<>]*>)+|{_ELLIPSIS}{_END}{_ELLIPSIS}|{_END}"
_CUT_IN = r"(?:[-–—♪♫\[(]|>>|&gt;&gt;)[ ]*"  # at a line's start: a new speaker, a song or a noise
_REST_OF_LINE = rf"[ ]*(?:{_TAG})*[ ]*(?:{_END}|\Z)"
_MARKUP = re.compile(
    rf"""(?P<block> (?:\A|{_END}) (?:{_TAG})* (?:{_CUT_IN})+
                  | \n (?={_VOICE})
                  | [♪♫\])] (?={_REST_OF_LINE}) )  # the end of a song or a noise
      | (?P<point> {_BREAK} | <\d[\d:.]*> | \{{\\[^{{}}\0]*\}} )  # <00:02.500>, {{\an8}}
      | (?P<close> </\w+> )
      | (?P<open> <[A-Za-z][^<>\n\0]*> )""",
    re.VERBOSE,
)


class _Cue(NamedTuple):
    text: str
    offset: int  # of the text, in the source
    times: pysubs2.SSAEvent


def translated(kind: str, source: str, translate: prose.TranslateLine, language: str | None) -> str:
    """Returns the file with its cues' text translated. `kind` is `srt` or `vtt`."""
    if not re.search(_CUE[kind], source) and not source.startswith("WEBVTT"):
        raise UserError(f"this {kind} file has no cue; if it is plain text, rename it to .txt")
    output: list[str] = []
    done = 0
    for passage in _passages(source, kind):
        texts = _translated_texts(passage, kind, translate)
        for index, cue in enumerate(passage):
            output += source[done : cue.offset], _nearest_with_words(texts, index, cue)
            done = cue.offset + len(cue.text)
    return "".join(output) + source[done:]


def _passages(source: str, kind: str) -> list[list[_Cue]]:
    """Returns the cues that have words, in groups within which a sentence may go on."""
    passages: list[list[_Cue]] = []
    clause = ""  # the passage's text since its last punctuation mark
    for match in re.finditer(_CUE[kind], source):
        times, text = match["times"].strip(), match["text"].strip()
        if not _has_words(text):
            continue
        if not (events := pysubs2.SSAFile.from_string(times, kind)):
            raise UserError(f"{times!r} is no start and end in {kind}; correct the times")
        cue = _Cue(text, source.index(text, match.start("text")), events[0])
        if not passages or _is_apart(passages[-1][-1], cue) or len(clause) > _LONGEST_CLAUSE:
            passages.append([])
            clause = ""
        passages[-1].append(cue)
        clause = regex.split(r"\p{Terminal_Punctuation}", f"{clause} {re.sub(_TAG, '', text)}")[-1]
    return passages


def _is_apart(previous: _Cue, cue: _Cue) -> bool:
    voices, earlier_voices = re.findall(_VOICE, cue.text), re.findall(_VOICE, previous.text)
    is_new_voice = bool(voices) and voices[:1] != earlier_voices[-1:]
    return is_new_voice or abs(cue.times.start - previous.times.end) > _LONGEST_PAUSE


def _translated_texts(passage: list[_Cue], kind: str, translate: prose.TranslateLine) -> list[str]:
    """Returns each cue's share of the passage's translation, which may have no words."""
    text = "\0".join(cue.text for cue in passage)
    text = re.sub(_BREAK, r" \g<0>", text)  # the model sees no break, so words need a space
    pieces = prose.split(text, _MARKUP, html.unescape if kind == "vtt" else str)
    text = prose.written(prose.translated(pieces, translate), escape if kind == "vtt" else str)
    text = re.sub(rf" *({_BREAK}) *", r"\1", text)
    # A comma or a stop that has landed after a break goes before it.
    text = re.sub(rf"((?:{_BREAK})++)([,.;:!?])(?![^\s\0<]) ?", r"\2\1", text)
    return [re.sub("\n+", "\n", own).strip() for own in text.split("\0")]


def _nearest_with_words(texts: list[str], index: int, cue: _Cue) -> str:
    """Returns the cue's translation or, if it got no words, the nearest from its sentence."""
    earlier, later = range(index, -1, -1), range(index, len(texts))
    ends_sentence = cue.text.endswith((".", "?", "!"))
    places = earlier if ends_sentence else chain(later, earlier)
    return next((texts[place] for place in places if _has_words(texts[place])), cue.text)


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, re.sub(_TAG, "", text)))
