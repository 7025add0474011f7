"""The `data` section."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from nmt.config.corpora import Augment, CorpusConfig, Sided, translate_clean
from nmt.config.corpora import Cleaning as Cleaning
from nmt.config.corpora import Column as Column
from nmt.config.corpora import EvalSet as EvalSet
from nmt.config.corpora import FilePath as FilePath
from nmt.config.corpora import Language as Language
from nmt.config.corpora import TextFiles as TextFiles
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


class Subwords(Options):
    vocab_size: Count | None = None
    model: FilePath | None = None
    sampling: Fraction = 0

    def conflicts(self) -> Iterator[Problem]:
        if self.vocab_size and self.model:
            yield Problem(("vocab_size",), "a given model has its own size; keep one of the two")


class Tokenization(Options):
    type: Literal[
        "SpaceTokenizer", "CharacterTokenizer", "SentencePieceTokenizer", "OpenNMTTokenizer"
    ]
    params: dict[str, Any] = {}

    @classmethod
    def translate(cls, data: dict[str, Any]) -> Iterator[Problem]:
        if "type" not in data:
            options = dict(data)
            data.clear()
            data.update(
                {"type": "OpenNMTTokenizer", "params": options}
                if options
                else {"type": "SpaceTokenizer"}
            )
        yield from ()

    def conflicts(self) -> Iterator[Problem]:
        for key in ("nbest_size", "sp_nbest_size", "bpe_dropout"):
            if self.params.get(key):
                yield Problem(
                    ("params", key), "is not implemented; data.subwords.sampling does that job"
                )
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


class DataConfig(Sided):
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
    placeholders: bool | list[Regex] | None = None
    glossary: FilePath | dict[Language, Language] | None = None
    cache_dir: FilePath | None = None

    @classmethod
    def translate(cls, data: dict[str, Any]) -> Iterator[Problem]:
        yield from super().translate(data)
        yield from translate_clean(data, off=None)
        if isinstance(patterns := data.get("placeholders"), str | list | tuple):
            patterns = [patterns] if isinstance(patterns, str) else patterns
            try:
                data["placeholders"] = list(_Patterns.parse({"patterns": patterns}).patterns)
            except ParameterError as error:  # alone, it is clearer than as one of a union's
                del data["placeholders"]
                yield Problem(("placeholders",), error.problems[0].message)

    @property
    def placeholder_patterns(self) -> tuple[str, ...] | None:
        """The user's own. None unless placeholders are protected."""
        given = self.placeholders
        return tuple(given) if isinstance(given, list) else () if given else None

    @property
    def can_share_vocabulary(self) -> bool:
        same = self.source_vocabulary == self.target_vocabulary is not None
        return same or not self.has_word_vocabularies

    @property
    def has_word_vocabularies(self) -> bool:
        sides = self.source_vocabulary, self.target_vocabulary
        return any(
            (*sides, self.source_tokenization, self.target_tokenization, self.vocabulary_size)
        )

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
        first = EvalSet.model_construct(
            features_file=self.eval_features_file,
            labels_file=self.eval_labels_file,
            file=self.eval_file,
        )
        return ({"eval": first} if first.files.paths else {}) | self.eval_sets

    def for_corpus(self, part: Sided) -> Self:
        """The section as one corpus or validation set sees it."""
        own = {key: value for key, value in part if key in (*Sided.model_fields, "clean")}
        own = {key: value for key, value in own.items() if value is not None and value != ()}
        return self.model_copy(update=own | ({"clean": None} if own.get("clean") is False else {}))

    @property
    def reversed_direction(self) -> Self:
        swapped = {"source_language": self.target_language, "target_language": self.source_language}
        return self.model_copy(update=swapped)

    @property
    def directions(self) -> list[Self]:
        """The section as each direction of each corpus sees it."""
        views = (
            (self.for_corpus(corpus), corpus.both_directions)
            for corpus in self.all_corpora.values()
        )
        return [
            view for own, is_both in views for view in [own, *[own.reversed_direction] * is_both]
        ]

    @property
    def held_out_sets(self) -> dict[str, Self]:
        """One for each direction that people have translated."""
        real = {name: corpus for name, corpus in self.corpora.items() if not corpus.maker}
        views = self.model_copy(update={"corpora": real}).directions if self.hold_out else []
        named = {f"{v.source_language}-{v.target_language}": v for v in reversed(views)}
        if len(named) < 2:
            return {"held_out": views[0] if views else self} if self.hold_out else {}
        return {"held_out." + re.sub(r"[^\w-]", "_", name): named[name] for name in sorted(named)}

    def for_eval_set(self, name: str) -> Self:
        """A set that names no language has the one that all corpora share."""
        if name not in self._eval_sets and name in self.held_out_sets:
            return self.held_out_sets[name]
        view, keys = self.for_corpus(self._eval_sets.get(name, Sided())), {}
        for key in ("source_language", "target_language"):
            if (
                not getattr(view, key)
                and len(found := {getattr(d, key) for d in self.directions}) == 1
            ):
                keys[key] = found.pop()
        return view.model_copy(update=keys)

    def _corpus_conflicts(self) -> Iterator[Problem]:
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

    def conflicts(self) -> Iterator[Problem]:
        yield from super().conflicts()
        yield from self._corpus_conflicts()
        if len(self.train_features_file) != len(self.train_labels_file):
            yield Problem(
                ("train_labels_file",),
                "needs one file for each train_features_file (multi-source is not implemented)",
            )
        if bool(self.eval_features_file) != bool(self.eval_labels_file):
            yield Problem(("eval_labels_file",), "and eval_features_file go together; give both")
        for one, two in (
            ("train_file", "train_features_file"),
            ("eval_file", "eval_features_file"),
        ):
            if getattr(self, one) and getattr(self, two):
                yield Problem((one,), f"contradicts {two}; keep one")
        if "eval" in self.eval_sets and (self.eval_file or self.eval_features_file):
            yield Problem(("eval_sets", "eval"), "is the name of the eval files' set; pick another")
        if "held_out" in self.eval_sets and self.hold_out:
            yield Problem(("eval_sets", "held_out"), "is the name of hold_out's set; pick another")
        corpora = len(self.train_file or self.train_features_file)
        for key in ("train_files_weights", "train_files_shares", "example_weights"):
            if (entries := getattr(self, key)) and (len(entries) != corpora or not any(entries)):
                yield Problem(
                    (key,), f"needs an entry for each of the {corpora} corpora, not all 0"
                )
        if self.train_alignments and len(self.train_alignments) != corpora:
            yield Problem(("train_alignments",), f"needs a file for each of the {corpora} corpora")
        if self.train_files_weights and self.train_files_shares:
            yield Problem(("train_files_shares",), "contradicts train_files_weights; keep one")
        if self.subwords and self.has_word_vocabularies:
            yield Problem(
                ("subwords",), "replaces the vocabulary and tokenization keys; keep one way"
            )
        if self.vocabulary_size and self.source_vocabulary and self.target_vocabulary:
            yield Problem(
                ("vocabulary_size",), "limits a vocabulary that is built, but both are given"
            )
