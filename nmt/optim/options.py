"""Typed, frozen groups of config keys. They accept loose spellings, and report every fault."""

import difflib
import re
import reprlib
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

Path = tuple[str | int, ...]
T = typing.TypeVar("T")


def _check_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(gt=0, lt=2**62)]
Natural = Annotated[int, Field(ge=0, lt=2**62)]
Regex = Annotated[str, AfterValidator(_check_regex)]


class Problem(NamedTuple):
    path: Path
    message: str
    unknown_key: bool = False

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.message}" if self.path else self.message

    def under(self, *path: str | int) -> "Problem":
        return self._replace(path=path + self.path)


class ParameterError(ValueError):
    """Bad parameters, one line for each."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems

    @classmethod
    def at(cls, key: str, message: str) -> "ParameterError":
        return cls(Problem((key,), message))


class Options(BaseModel):
    """A subclass lists its keys as fields, and may override `translate` and `conflicts`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, protected_namespaces=()
    )

    aliases: ClassVar[Mapping[str, str]] = {}  # other spellings of the keys

    @classmethod
    def parse(cls, data: Any, *path: str) -> Self:
        """Validates `data`, found at `path`, or raises a `ParameterError`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problems = (_problem(details).under(*path) for details in error.errors())
            raise ParameterError(*problems) from None

    @classmethod
    def translate(cls, data: dict[str, Any]) -> Iterable[Problem]:
        """Rewrites in place the spellings that `aliases` cannot express. Returns their faults."""
        return ()

    def conflicts(self) -> Iterable[Problem]:
        """The faults that involve several keys."""
        return ()

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, data: Any, build: Callable[[Any], Self]) -> Self:
        if isinstance(data, cls):
            return data
        if not isinstance(data, Mapping | None):
            raise ValueError(f"expected `key: value` entries, got {reprlib.repr(data)}")
        data = dict(data or {})
        problems = list(cls.translate(data))
        values: dict[str, Any] = {}
        spellings: dict[str | int, str] = {}  # by field: the key that gave it
        for key, value in data.items():
            name = cls.aliases.get(key, key)
            if name not in cls.model_fields:
                advice = suggest(str(key), cls.model_fields, cls.aliases)
                problems.append(Problem((str(key),), f"unknown key; {advice}", unknown_key=True))
                continue
            if name in spellings:
                problems.append(Problem((key,), f"means the same as {spellings[name]}; keep one"))
                continue
            spellings[name] = key
            kinds = list(_kinds(cls.model_fields[name].annotation))
            if isinstance(value, bool) and bool not in kinds and Any not in kinds:
                problems.append(Problem((key,), f"is not a switch, but got {value}"))
            elif value is not None or NoneType in kinds:  # elsewhere, null means the default
                values[name] = _coerced(value, kinds)
        try:
            options = build(values)
            problems += options.conflicts()
        except ValidationError as error:
            reported = {problem.path for problem in problems}
            for problem in map(_problem, error.errors()):
                # A fault is reported under the key as the user spelled it.
                path = tuple(spellings.get(key, key) for key in problem.path[:1]) + problem.path[1:]
                if path not in reported:
                    problems.append(problem._replace(path=path))
        if problems:
            raise _validation_error(problems)
        return options


class Registry(dict[str, type[T]]):
    """Classes by the names that a config calls them."""

    def register(self, *names: str) -> Callable[[type[Any]], type[Any]]:
        def add(cls: type[Any]) -> type[Any]:
            self.update(dict.fromkeys(names, cls))
            return cls

        return add

    def find(self, name: Any) -> type[T] | None:
        """The class that `name` spells. None for a value that validation will have to judge."""
        try:
            return self[choose(str(name), self)]
        except ValueError:
            return None


def choose(name: str, choices: Collection[str]) -> str:
    """The choice that `name` spells, in any letter case if only one fits."""
    fits = [name] if name in choices else [c for c in choices if c.lower() == name.lower()]
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise ValueError(f"{name!r} could be {' or '.join(fits)}, which differ; write one of them")
    near = difflib.get_close_matches(name, choices, 1)
    guess = f" (did you mean {near[0]}?)" if near else ""
    raise ValueError(f"unknown name {name!r}{guess}; choose from {', '.join(choices)}")


def suggest(key: str, keys: Collection[str], aliases: Collection[str] = ()) -> str:
    """Advice for an unknown key: the nearest known one, or else all of them."""
    near = difflib.get_close_matches(key.lower(), [*keys, *aliases], 1, cutoff=0.7)
    if near:
        return f"did you mean {near[0]}?"
    return f"the keys here are {', '.join(keys)}" if keys else "no keys are taken here"


def _validation_error(problems: Iterable[Problem]) -> ValidationError:
    """Carries problems up through pydantic, which puts the enclosing keys before their paths."""
    details = []
    for path, message, unknown_key in problems:
        kind = "unknown_key" if unknown_key else "problem"
        error = PydanticCustomError(kind, "{message}", {"message": message})
        details.append(InitErrorDetails(type=error, loc=path, input=None))
    return ValidationError.from_exception_data("options", details)


def _problem(details: ErrorDetails) -> Problem:
    kind, message = details["type"], details["msg"]
    if kind == "missing":
        message = "is required"
    elif kind == "value_error":
        message = message.removeprefix("Value error, ")
    elif kind not in ("problem", "unknown_key"):
        message = re.sub("^(Input|Tuple|String) ", "", message).replace("valid tuple", "list")
        message = f"{message.split(', unable')[0]}; got {reprlib.repr(details['input'])}"
    return Problem(details["loc"], message, kind == "unknown_key")


def _kinds(annotation: Any) -> Iterator[Any]:
    """The plain alternatives that an annotation allows."""
    if get_origin(annotation) in (Union, UnionType):
        for alternative in get_args(annotation):
            yield from _kinds(alternative)
    elif get_origin(annotation) is Annotated:
        yield from _kinds(get_args(annotation)[0])
    else:
        yield annotation


def _coerced(value: Any, kinds: list[Any]) -> Any:
    """Accepts a lone item for a list, another letter case, and `"1e4"` for a whole number."""
    for kind in kinds:
        if get_origin(kind) is tuple:
            items = value if isinstance(value, list | tuple) else [value]
            item_kinds = list(_kinds(get_args(kind)[0]))
            return None if value is None else [_coerced(item, item_kinds) for item in items]
        with suppress(ValueError):
            if isinstance(value, str) and get_origin(kind) is Literal:
                return choose(value, get_args(kind))
            if isinstance(value, str) and kind is int and "e" in value.lower():
                return float(value)
    return value
