"""The `data` section."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from nmt.config.corpora import (
    Augment,
    Cleaning,
    CorpusConfig,
    EvalSet,
    FilePath,
    Language,
    ReadingKeys,
    TextFiles,
    translate_clean,
)
from nmt.optim.options import (
    Count,
    Fraction,
    NonNegative,
    Options,
    ParameterError,
    Positive,
    Problem,
    Regex,
)

_Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
_SHORT_FORM = (
    "train_file train_features_file train_files_weights train_files_shares example_weights "
    "train_alignments"
).split()
_EITHER_OR = {
    "train_file": "train_features_file",
    "eval_file": "eval_features_file",
    "train_files_shares": "train_files_weights",
}


class Subwords(Options):
    vocab_size: Count | None = None
    model: FilePath | None = None
    sampling: Fraction = 0
    case_marks: bool | None = None

    def conflicts(self) -> Iterator[Problem]:
        if self.vocab_size and self.model:
            yield Problem(("vocab_size",), "a given model has its own size; keep one of the two")
        if self.case_marks and self.model:
            yield Problem(("case_marks",), "a given model has its own rules; keep one of the two")


class Tokenization(Options):
    type: Literal[
        "SpaceTokenizer", "CharacterTokenizer", "SentencePieceTokenizer", "OpenNMTTokenizer"
    ]
    params: dict[str, Any] = {}

    @classmethod
    def translate(cls, data: dict[str, Any]) -> Iterable[Problem]:
        if not data:
            data["type"] = "SpaceTokenizer"
        elif "type" not in data:  # the keys are then the OpenNMT tokenizer's options
            options = dict(data)
            data.clear()
            data.update(type="OpenNMTTokenizer", params=options)
        return ()

    def conflicts(self) -> Iterator[Problem]:
        for key in ("nbest_size", "sp_nbest_size", "bpe_dropout"):
            if self.params.get(key):
                yield Problem(("params", key), "is not implemented; use data.subwords.sampling")
        taken = ("model", "nbest_size", "alpha") if self.type == "SentencePieceTokenizer" else ()
        if taken and "model" not in self.params:
            yield Problem(("params", "model"), "is required")
        if self.type != "OpenNMTTokenizer":
            for key in self.params.keys() - set(taken):
                yield Problem(("params", key), f"{self.type} has no such option")


class SequenceControls(Options):
    start: bool = False
    end: bool = False


class _Patterns(Options):
    patterns: tuple[Regex, ...]


class DataConfig(ReadingKeys):
    corpora: dict[_Name, CorpusConfig] = {}
    temperature: Annotated[Positive, Field(ge=0.1)] = 1
    augment: Augment | None = None
    train_features_file: tuple[FilePath, ...] = ()
    train_labels_file: tuple[FilePath, ...] = ()
    train_file: tuple[FilePath, ...] = ()
    train_files_weights: tuple[NonNegative, ...] = ()
    train_files_shares: tuple[NonNegative, ...] = ()
    example_weights: tuple[FilePath, ...] = ()
    train_alignments: tuple[FilePath, ...] = ()
    eval_features_file: FilePath | None = None
    eval_labels_file: FilePath | None = None
    eval_file: FilePath | None = None
    eval_sets: dict[_Name, EvalSet] = {}
    deduplicate: bool = False
    clean: Cleaning | None = None
    hold_out: Annotated[int, Field(ge=0, le=100_000)] = 0
    subwords: Subwords | None = None
    source_vocabulary: FilePath | None = None
    target_vocabulary: FilePath | None = None
    vocabulary_size: Count | None = None
    source_tokenization: Tokenization | None = None
    target_tokenization: Tokenization | None = None
    source_sequence_controls: SequenceControls | None = None
    add_missing_characters: bool = True
    placeholders: Literal["auto"] | bool | list[Regex] = "auto"
    glossary: FilePath | dict[Language, Language] | None = None
    cache_dir: FilePath | None = None

    @classmethod
    def translate(cls, data: dict[str, Any]) -> Iterator[Problem]:
        yield from super().translate(data)
        yield from translate_clean(data, off=None)
        patterns = data.get("placeholders")
        if patterns != "auto" and isinstance(patterns, str | list | tuple):
            try:
                data["placeholders"] = list(_Patterns.parse({"patterns": patterns}).patterns)
            except ParameterError as error:  # clearer than pydantic's message for the union
                del data["placeholders"]
                yield Problem(("placeholders",), error.problems[0].message)

    @property
    def placeholder_patterns(self) -> tuple[str, ...] | None:
        """The user's own patterns, or None if training leaves placeholders as text."""
        if isinstance(self.placeholders, list):
            return tuple(self.placeholders)
        return () if self.placeholders is True else None

    @property
    def can_share_vocabulary(self) -> bool:
        is_one_file = self.source_vocabulary and self.source_vocabulary == self.target_vocabulary
        return bool(is_one_file) or not self.has_word_vocabularies

    @property
    def has_word_vocabularies(self) -> bool:
        files = self.source_vocabulary, self.target_vocabulary
        tokenizations = self.source_tokenization, self.target_tokenization
        return any((*files, *tokenizations, self.vocabulary_size))

    @property
    def has_alignments(self) -> bool:
        return any(corpus.alignments for corpus in self.all_corpora.values())

    @property
    def train_texts(self) -> list[TextFiles]:
        return [corpus.files for corpus in self.all_corpora.values()]

    @property
    def eval_texts(self) -> dict[str, TextFiles]:
        return {name: own.files for name, own in self._eval_sets.items()}

    @property
    def all_corpora(self) -> dict[str, CorpusConfig]:
        """The `train_` keys are the short form of corpora named 1, 2 and so on."""
        if self.corpora:
            return dict(sorted(self.corpora.items()))
        lists: dict[str, Any] = {
            "file": self.train_file,
            "source_file": self.train_features_file,
            "target_file": self.train_labels_file,
            "weight": self.train_files_weights or self.train_files_shares,
            "example_weights": self.example_weights,
            "alignments": self.train_alignments,
        }
        return {
            str(index + 1): CorpusConfig.model_construct(
                **{key: values[index] for key, values in lists.items() if index < len(values)}
            )
            for index in range(len(self.train_file or self.train_features_file))
        }

    @property
    def is_weighted(self) -> bool:
        is_uneven = self.temperature != 1 or any(c.weight != 1 for c in self.corpora.values())
        return bool(self.train_files_weights or self.train_files_shares or is_uneven)

    @property
    def _eval_sets(self) -> dict[str, EvalSet]:
        keys = {key: getattr(self, own_key) for own_key, key in EvalSet.aliases.items()}
        first = EvalSet.model_construct(**keys)
        return ({"eval": first} if first.files.paths else {}) | self.eval_sets

    def for_corpus(self, part: ReadingKeys) -> Self:
        """This section, with the keys that one corpus or validation set overrides."""
        own = {key: value for key, value in part if key in (*ReadingKeys.model_fields, "clean")}
        own = {key: value for key, value in own.items() if value is not None and value != ()}
        if own.get("clean") is False:
            own["clean"] = None
        return self.model_copy(update=own)

    @property
    def reversed_direction(self) -> Self:
        swapped = {"source_language": self.target_language, "target_language": self.source_language}
        return self.model_copy(update=swapped)

    @property
    def directions(self) -> list[Self]:
        """`for_corpus` for each direction of each corpus."""
        views = []
        for corpus in self.all_corpora.values():
            view = self.for_corpus(corpus)
            views.append(view)
            if corpus.both_directions:
                views.append(view.reversed_direction)
        return views

    @property
    def held_out_sets(self) -> dict[str, Self]:
        """The sets of `hold_out` by name: one for each direction that has human translations."""
        if not self.hold_out:
            return {}
        human = {name: corpus for name, corpus in self.corpora.items() if not corpus.maker}
        views = self.model_copy(update={"corpora": human}).directions
        named = {f"{v.source_language}-{v.target_language}": v for v in reversed(views)}
        if len(named) < 2:
            return {"held_out": views[0] if views else self}
        return {"held_out." + re.sub(r"[^\w-]", "_", name): named[name] for name in sorted(named)}

    def for_eval_set(self, name: str) -> Self:
        """`for_corpus` for a validation set. Its languages default to those all corpora share."""
        if name not in self._eval_sets and name in self.held_out_sets:
            return self.held_out_sets[name]
        view = self.for_corpus(self._eval_sets.get(name, ReadingKeys()))
        shared = {}
        for key in ("source_language", "target_language"):
            languages = {getattr(direction, key) for direction in self.directions}
            if not getattr(view, key) and len(languages) == 1:
                shared[key] = languages.pop()
        return view.model_copy(update=shared)

    def conflicts(self) -> Iterator[Problem]:
        yield from super().conflicts()
        for key in _SHORT_FORM:
            if self.corpora and getattr(self, key):
                yield Problem((key,), "contradicts corpora; put it in a corpus there")
        if self.train_files_shares and self.temperature != 1:
            yield Problem(("temperature",), "contradicts train_files_shares; keep one")
        if self.corpora and not any(corpus.weight for corpus in self.corpora.values()):
            yield Problem(("corpora",), "every weight is 0; raise one")
        targets = {view.target_language for view in self.directions}
        for name, corpus in self.corpora.items():
            own = self.for_corpus(corpus)
            if corpus.both_directions and not (own.source_language and own.target_language):
                yield Problem(("corpora", name), "both_directions needs its two languages")
            elif len(targets) > 1 and not own.target_language:
                yield Problem(("corpora", name), "needs a target_language, as the others have")
        if len(self.train_features_file) != len(self.train_labels_file):
            yield Problem(
                ("train_labels_file",),
                "needs one file for each train_features_file (multi-source is not implemented)",
            )
        if bool(self.eval_features_file) != bool(self.eval_labels_file):
            yield Problem(("eval_labels_file",), "and eval_features_file go together; give both")
        for one, two in _EITHER_OR.items():
            if getattr(self, one) and getattr(self, two):
                yield Problem((one,), f"contradicts {two}; keep one")
        if "eval" in self.eval_sets and (self.eval_file or self.eval_features_file):
            yield Problem(("eval_sets", "eval"), "is the name of the eval files' set; pick another")
        if "held_out" in self.eval_sets and self.hold_out:
            yield Problem(("eval_sets", "held_out"), "is the name of hold_out's set; pick another")
        corpora = len(self.train_file or self.train_features_file)
        for key in ("train_files_weights", "train_files_shares", "example_weights"):
            entries = getattr(self, key)
            if entries and (len(entries) != corpora or not any(entries)):
                yield Problem((key,), f"needs an entry for each of {corpora} corpora, not all 0")
        if self.train_alignments and len(self.train_alignments) != corpora:
            yield Problem(("train_alignments",), f"needs a file for each of the {corpora} corpora")
        if self.subwords and self.has_word_vocabularies:
            yield Problem(("subwords",), "replaces the vocabulary and tokenization keys; keep one")
        if self.vocabulary_size and self.source_vocabulary and self.target_vocabulary:
            yield Problem(("vocabulary_size",), "has no use when both vocabularies are given")
