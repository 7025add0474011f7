"""Takes a line apart into the sentences that the model sees, and puts it together again."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from nmt.config.schema import RunConfig
from nmt.corpus import icu
from nmt.corpus import placeholder_syntax as syntax
from nmt.inference import capitals
from nmt.tokens import sentences
from nmt.tokens.codec import Codec
from nmt.tokens.markup.codes import WORD, CodedText
from nmt.tokens.markup.line_format import LineFormat
from nmt.tokens.markup.masking import Items, Masked
from nmt.tokens.pieces import Pieces
from nmt.tokens.prefixes import typed_prefix

# More would confuse the model, and make a line's time grow faster than its length.
_MAX_STAND_INS, _MAX_CODES = 8, 24
_MAX_TOKEN_LENGTH = 20  # characters, on average; a longer text is split without being tokenised
_SHORTEST_HALVED = 8  # tokens
_LIST_NUMBER = re.compile(r"\d+[.)]")


@dataclass(frozen=True, eq=False)
class Sentence:
    """What the model translates at once. It may be a part of a long sentence."""

    line: "Line"
    source: CodedText
    masked: Masked  # of the source, in its usual case
    text: str  # as the model sees it
    ids: list[int]
    seed: int  # for sampling
    is_recased: bool  # its source is in capitals, which the model is not shown


Piece = Sentence | CodedText  # the latter has no words, and is copied


class Line:
    def __init__(
        self, number: int, text: str, codec: Codec, config: RunConfig, outer: "Line | None" = None
    ) -> None:
        """`number` is in its file, from 1. A branch of an ICU message has an `outer` line."""
        self.number, self.text, self._codec, self._config = number, text.strip(), codec, config
        self._seeds: Iterator[int] = outer._seeds if outer else count(number, 2**40)
        self.prefix: str = outer.prefix if outer else typed_prefix(self.text, codec.source)
        body, patterns = self.text.removeprefix(self.prefix), codec.markup.patterns
        self.format = LineFormat(
            body,
            None if config.data.placeholders is False else patterns or (),
            codec.carried,
            # A model that was trained here on raw text has learned what its `_` and `%` mean.
            is_label=patterns is not None or isinstance(codec.source, Pieces),
            is_branch=outer is not None,
            token_patterns=codec.token_patterns,
        )
        self._pieces = self._split(self.format.text)
        branches = (body[slice(*span)] for own in self.format.messages for span in own.branches)
        self._branches = {own: Line(number, own, codec, config, self) for own in branches}

    def __iter__(self) -> Iterator[Sentence]:
        yield from (piece for piece in self._pieces if isinstance(piece, Sentence))
        for branch in self._branches.values():
            yield from branch

    def sentence(self, text: CodedText, with_terms: bool = False) -> Sentence:
        codec, markup = self._codec, self._codec.markup
        is_recased = self._is_recased(text)
        usual = capitals.in_usual_case(text, codec) if is_recased else text
        masked = Masked(usual, uses_letters=not markup.has_markers)
        shown = self.prefix + (markup.with_terms(masked.text) if with_terms else masked.text)
        return Sentence(
            self, text, masked, *known_form(shown, codec), next(self._seeds), is_recased
        )

    def written(self, sentence: Sentence, translation: Items) -> str | None:
        """With its codes, and in capitals if the source is. None if that cannot be made valid."""
        if sentence.is_recased:
            translation = capitals.in_capitals(translation, self._language("target"))
        return self.format.written(sentence.masked, translation)

    def other_pieces(self, sentence: Sentence) -> list[Piece]:
        """Another way to translate a sentence: in parts or, if it is short, as a fragment
        in place of a sentence, or the reverse."""
        text = sentence.source
        if len(sentence.ids) >= _SHORTEST_HALVED:
            return self._in_parts(text)
        words, stop = text.split([len(text.text.rstrip(".!?:\u2026"))])
        if stop.text:
            return [self.sentence(words), stop]
        return [self.sentence(words.rewritten(lambda own: f"{own[:1].upper()}{own[1:]}."))]

    def replace(self, others: Mapping[Piece, Sequence[Piece]]) -> None:
        self._pieces = [new for old in self._pieces for new in others.get(old, [old])]
        for branch in self._branches.values():
            branch.replace(others)

    def joined(self, translations: Mapping[Piece, str]) -> str:
        """A piece with no translation stays as in the source."""
        sources = [p.source if isinstance(p, Sentence) else p for p in self._pieces]
        texts = [translations.get(p, str(s)) for p, s in zip(self._pieces, sources, strict=True)]
        text = self.format.with_access_key(sentences.joined(sources, texts))
        if not self._branches:
            return text
        spans = [span for message in icu.messages(text) for span in message.branches]
        branches, frames = syntax.split(text, spans)
        translated = {
            own: own.replace(line.text, line.joined(translations), 1)  # with its outer spaces
            for own, line in self._branches.items()
        }
        return syntax.woven(frames, [translated.get(own, own) for own in branches])

    def _is_recased(self, text: CodedText) -> bool:
        codec = self._codec
        return codec.lacks_capitals and capitals.is_in_capitals(capitals.readable(text, codec).text)

    def _split(self, whole: CodedText) -> list[Piece]:
        if whole.text and not (whole.codes or whole.has_words):
            return [self.sentence(whole)]  # such as `...`, which other scripts write otherwise
        parts, splits = sentences.at_breaks(whole), self._config.infer.split_sentences
        if splits is True or (splits == "auto" and not self._codec.knows_paragraphs):
            language = self._language("source")
            parts = [own for part in parts for own in sentences.sentences(part, language)]
        return [piece for part in parts for piece in self._fitted(part)]

    def _fitted(self, text: CodedText) -> list[Piece]:
        """The text as one sentence, or in parts that the model can take."""
        if not (text.has_words or self._is_recased(text)) or _LIST_NUMBER.fullmatch(text.text):
            return [text]
        limit = self._config.source_limit
        is_crowded = text.text.count(WORD) > _MAX_STAND_INS or len(text.codes) > _MAX_CODES
        if not is_crowded and len(text.text) <= _MAX_TOKEN_LENGTH * limit:
            sentence = self.sentence(text)
            if len(sentence.ids) <= limit:
                return [sentence]
        return self._in_parts(text)

    def _in_parts(self, text: CodedText) -> list[Piece]:
        parts = sentences.sentences(text, self._language("source"))
        if len(parts) == 1:
            parts = sentences.halves(text)
        if len(parts) == 1:
            return [self.sentence(text)]
        return [piece for part in parts for piece in self._fitted(part)]

    def _language(self, side: str) -> str | None:
        trained = (getattr(direction, side) for direction in self._codec.directions)
        return getattr(self._config.data, f"{side}_language") or next(trained, None)


def known_form(text: str, codec: Codec) -> tuple[str, list[int]]:
    """The text with its accents composed or apart, as the model reads it better, and its ids."""
    forms = [text]
    if not text.isascii():
        if "\u2019" not in codec.source.alphabet:
            text = text.replace("\u2019", "'")
        forms = list(dict.fromkeys(unicodedata.normalize(form, text) for form in ("NFC", "NFD")))
    encoded = zip(forms, codec.source.encode(forms), strict=True)
    return min(encoded, key=lambda form: (form[1].count(codec.source.unknown_id), len(form[1])))
