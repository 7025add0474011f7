"""Edits SubRip and WebVTT in the source. pysubs2 would write them without notes or cue settings."""

import html
import re

import pysubs2

from nmt.errors import UserError
from nmt.inference.documents.html import escape
from nmt.inference.documents.prose import Prose, Translate

_LONGEST_PAUSE = 2000  # milliseconds, within a sentence
_TIMES = r" *\d[\d:.,]* *-->.*"
# A line of a cue. In WebVTT, an empty one ends it. SubRip has nothing but cues, and is less strict.
_LINE = {"vtt": rf"(?!{_TIMES}).+\n?", "srt": rf"(?!(?:\d+ *\n)?{_TIMES}).*\n?"}
_TAGS = r"(?:<[/\w][^<>\n\r\0]*>|\{\\[^{}]*\})*"
# The cues are joined by CR where no sentence can go on, and by NUL elsewhere.
_BREAK = r"(?:</\w+>)+[\n\0](?:<\w[^<>]*>)+|(?:\.\.\.|…)[\n\0](?:\.\.\.|…)|[\n\0]"
_MARKUP = re.compile(
    rf"(?P<block>[\n\r\0]{_TAGS}(?:(?:[-–—♪♫\[(]|>>|&gt;&gt;) *)+|\r|\n(?=<v[ .])"
    rf"|[♪♫\])](?= *{_TAGS} *(?:[\n\r\0]|\Z)))|(?P<point>{_BREAK}|<\d[\d:.]*>|\{{\\[^{{}}]*\}})"
    r"|(?P<close></\w+>)|(?P<open><[A-Za-z][^<>\n\r\0]*>)|(?P<text>.[^<{\n\r\0♪♫\]).…]*)"
)


def translated(kind: str, source: str, translate: Translate, language: str | None) -> str:
    split = re.split(rf"(?m)^({_TIMES}\n?)((?:{_LINE[kind]})*)", source)
    if len(split) == 1 and not source.startswith("WEBVTT"):
        raise UserError(f"this {kind} file has no cue; if it is plain text, rename it to .txt")
    cues = [index for index in range(2, len(split), 3) if split[index].strip()]
    joined, end, voices = "", -_LONGEST_PAUSE - 1, list[str]()
    for times, text in (split[index - 1 : index + 1] for index in cues):
        if not (events := pysubs2.SSAFile.from_string(times, kind)):
            raise UserError(f"{times.strip()!r} is no start and end in {kind}; correct the times")
        before, voices = voices[-1:], re.findall(r"<v[ .][^<>]*>", text)
        is_apart = abs(events[0].start - end) > _LONGEST_PAUSE or voices[:1] not in ([], before)
        joined, end = joined + ("\r" if is_apart else "\0") + text.strip(), events[0].end
    prose = Prose(translate)
    for piece in _MARKUP.finditer(re.sub(_BREAK, r" \g<0>", joined)):
        if piece["text"]:
            prose.add_text(html.unescape(piece[0]) if kind == "vtt" else piece[0])
        else:
            prose.add(str(piece.lastgroup), piece[0], re.sub(r"</?(\w+).*", r"\1", piece[0]))
    whole = prose.translated(escape if kind == "vtt" else str)
    whole = re.sub(rf" *({_BREAK}) *", r"\1", whole)
    whole = re.sub(rf"((?:{_BREAK})++)([,.;:!?])(?![^\s\0<]) ?", r"\2\1", whole)  # ends its line
    texts = [re.sub("\n+", "\n", text).strip() for text in re.split("[\r\0]", whole)[1:]]
    for place, index in enumerate(cues):
        # A cue that is left without words shows those of its sentence in the nearest cue.
        old = split[index].strip()
        others = texts[place::-1] if old[-1] in ".?!" else texts[place:] + texts[place::-1]
        split[index] = split[index].replace(old, next(filter(None, others), old), 1)
    return "".join(split)
