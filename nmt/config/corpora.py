"""The keys that describe one corpus, or one validation set."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, ValidationError, WrapValidator

from nmt.optim.options import Count, NonNegative, Options, Problem


def _as_path(value: Any) -> Any:
    if isinstance(value, int) and not isinstance(value, bool):  # a folder named 2024
        return str(value)
    return os.path.expanduser(value) if isinstance(value, str) else value


def _as_column(value: Any, validate: Callable[[Any], int | str]) -> int | str:
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    try:
        return validate("no" if value is False else value)  # YAML's reading of Norwegian's code
    except ValidationError:
        raise ValueError(f"expected a name, or a number from 1; got {value!r}") from None


FilePath = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$"), BeforeValidator(_as_path)]
Language = Annotated[str, Field(min_length=1)]
Column = Annotated[Count | Annotated[str, Field(min_length=1)], WrapValidator(_as_column)]


class TextFiles(NamedTuple):
    """Where a corpus is: two aligned files, or one file, folder or pattern with both sides."""

    paths: tuple[str, ...]
    weights: str | None = None


class ReadingKeys(Options):
    """The keys of the `data` section that a corpus or a validation set may override."""

    source_language: Language | None = None
    target_language: Language | None = None
    source_prefix: str | None = None
    target_prefix: str | None = None
    columns: tuple[Column, ...] = ()

    @classmethod
    def translate(cls, data: dict[str, Any]) -> Iterable[Problem]:
        for key in ("source_language", "target_language"):
            if data.get(key) is False:
                data[key] = "no"  # YAML reads Norwegian's code as a switch
        return ()

    def conflicts(self) -> Iterator[Problem]:
        if self.columns and not len(self.columns) == len(set(self.columns)) == 2:
            yield Problem(
                ("columns",), "expected [source column, target column], by name or from 1"
            )


class EvalSet(ReadingKeys):
    aliases = {
        "eval_features_file": "features_file",
        "eval_labels_file": "labels_file",
        "eval_file": "file",
    }
    features_file: FilePath | None = None
    labels_file: FilePath | None = None
    file: FilePath | None = None

    @property
    def files(self) -> TextFiles:
        return TextFiles(tuple(filter(None, (self.features_file, self.labels_file, self.file))))

    def conflicts(self) -> Iterator[Problem]:
        yield from super().conflicts()
        given = [key for key in ("features_file", "labels_file", "file") if getattr(self, key)]
        if given not in (["features_file", "labels_file"], ["file"]):
            yield Problem((), "give features_file and labels_file, or file alone")


class Cleaning(Options):
    """The rules of `data.clean`."""

    untranslated: bool = True
    language: bool = True
    swapped: bool = True
    length: bool = True
    numbers: bool = True
    junk: bool = True
    misaligned: bool = True
    mojibake: bool = True
    validation: bool = True


def translate_clean(data: dict[str, Any], off: bool | None) -> Iterator[Problem]:
    """Rewrites `clean: true` as all the rules, and `clean: false` as `off`."""
    clean = data.get("clean")
    if isinstance(clean, bool):
        data["clean"] = {} if clean else off
    elif not isinstance(clean, Mapping | Cleaning | None):
        del data["clean"]
        yield Problem(("clean",), "expected true, false, or rules such as {numbers: false}")


_FORMS = (
    ["file"],
    ["source_file", "target_file"],
    ["target_file", "back_translate"],
    ["source_file", "distill"],
)
_ONE_DIRECTION_KEYS = ("source_prefix", "target_prefix", "alignments", "back_translate", "distill")


class CorpusConfig(ReadingKeys):
    aliases = {"features_file": "source_file", "labels_file": "target_file"}

    file: FilePath | None = None
    source_file: FilePath | None = None
    target_file: FilePath | None = None
    example_weights: FilePath | None = None
    alignments: FilePath | None = None
    weight: NonNegative = 1
    clean: Cleaning | Literal[False] | None = None
    both_directions: bool = False
    back_translate: FilePath | None = None
    distill: FilePath | None = None
    decoding: dict[str, Any] = {}  # keywords of that model's `translate`

    @classmethod
    def translate(cls, data: dict[str, Any]) -> Iterator[Problem]:
        yield from super().translate(data)
        yield from translate_clean(data, off=False)

    @property
    def maker(self) -> str | None:
        """The model that writes the missing side, for back-translation or distillation."""
        return self.back_translate or self.distill

    @property
    def files(self) -> TextFiles:
        paths = filter(None, (self.file, self.source_file, self.target_file))
        return TextFiles(tuple(paths), self.example_weights)

    def conflicts(self) -> Iterator[Problem]:
        yield from super().conflicts()
        given = {key for form in _FORMS for key in form if getattr(self, key)}
        if given not in map(set, _FORMS):
            *forms, last = (" and ".join(form) for form in _FORMS)
            yield Problem((), f"give {'; '.join(forms)}; or {last}")
        if self.decoding and not self.maker:
            yield Problem(("decoding",), "is for the model of back_translate or distill")
        if self.both_directions:
            for key in _ONE_DIRECTION_KEYS:
                if getattr(self, key):
                    yield Problem((key,), "is for one direction; give the other its own corpus")


_Share = Annotated[float, Field(ge=0, le=1)]


class Augment(Options):
    """The shares of the pairs that are changed in each way. None is changed in two."""

    upper_case: _Share = 0.0
    title_case: _Share = 0.0
    typos: _Share = 0.0
    join: _Share = 0.0
    names: _Share = 0.0

    def conflicts(self) -> Iterator[Problem]:
        if sum(share for _, share in self) > 1 + 1e-9:
            yield Problem((), "the shares add up to more than 1; lower them")
