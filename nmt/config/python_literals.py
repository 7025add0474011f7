"""Finds the constructor that a Python file's `model()` would call. The file is never run."""

import ast
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

from nmt.errors import UserError
from nmt.text import unreadable

MAX_BYTES = 100_000
_MAX_CALLS = 20  # from `model` to the constructor

_RECIPE = "would have to be run; move the keys that it sets into the config"


class Written(NamedTuple):
    value: Any  # a literal, an `Import`, a `Call`, a definition, or `UNKNOWN`
    node: ast.stmt | ast.expr


@dataclass(frozen=True)
class Import:
    name: str  # whole, as in `tensorflow.nn.relu`


@dataclass(frozen=True, eq=False)
class Call:
    callee: Any
    positional: list[Written]
    named: dict[str, Written]
    node: ast.stmt | ast.expr
    hides_arguments: bool = False  # behind `*` or `**`


class Fault(NamedTuple):
    line: int
    message: str

    @property
    def is_about_training(self) -> bool:
        return self.message.endswith(_RECIPE)


UNKNOWN = object()  # only running the file would tell
_DEFINITIONS = (ast.FunctionDef, ast.Lambda, ast.ClassDef)
_Names = dict[str, Any]


class PythonFile:
    """Follows imports, literals, names for them, and functions and classes that pass them on.

    `call` is of something imported, or None. `faults` names all else that would have run.
    """

    def __init__(self, path: str) -> None:
        self.faults: list[Fault] = []
        self._globals: _Names = {}
        self._bases: dict[ast.ClassDef, list[Any]] = {}
        self._defaults: dict[ast.expr, Any] = {}
        try:
            with open(path, "rb") as file:
                source = file.read(MAX_BYTES + 1)
            if len(source) > MAX_BYTES:
                raise UserError(f"{path}: over {MAX_BYTES:,} bytes; is this really a model file?")
            body = ast.parse(source).body
            self._block(body, self._globals)
            self.call = self._follow_model(body)
        except OSError as error:
            raise unreadable(path, error) from None
        except (SyntaxError, ValueError) as error:
            line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            raise UserError(f"{path}:{line}: is not Python ({reason}); mend that line") from None
        except (RecursionError, MemoryError):
            raise UserError(f"{path}: is nested too deeply for a model file; simplify it") from None

    def refuse(self, node: ast.stmt | ast.expr | ast.keyword, message: str) -> None:
        code = ast.unparse(node).partition("\n")[0]
        shown = code if len(code) <= 60 else f"{code[:57]}..."
        self.faults.append(Fault(node.lineno, f"`{shown}` {message}"))

    def _follow_model(self, body: list[ast.stmt]) -> Call | None:
        if "model" not in self._globals:
            self.faults.append(Fault(1, "nothing is named `model`; end with `model = YourClass`"))
            return None
        found = self._globals["model"]
        if not isinstance(found, Call):  # else the file has made the model itself
            found = Call(found, [], {}, found if isinstance(found, _DEFINITIONS) else body[-1])
        for _ in range(_MAX_CALLS):
            if isinstance(found.callee, Import):
                return found
            last_call = found
            found = self._enter(last_call)
            if not isinstance(found, Call):
                break
        self.refuse(last_call.node, "does not lead to a model's constructor")
        return None

    def _enter(self, call: Call) -> Any:
        """What one of the file's own functions returns, or its class passes to its base."""
        callee = call.callee
        if not isinstance(callee, _DEFINITIONS):
            return UNKNOWN
        for decorator in getattr(callee, "decorator_list", ()):
            self.refuse(decorator, "is a decorator, which would have to be run")
        if isinstance(callee, ast.Lambda):
            return self._value(callee.body, self._bound(callee, call))
        if isinstance(callee, ast.FunctionDef):
            return self._block(callee.body, self._bound(callee, call))
        if len(self._bases[callee]) != 1:
            return UNKNOWN
        [base] = self._bases[callee]
        result = None
        for member in callee.body:
            if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                result = self._block(member.body, self._bound(member, call, skipped=1), base)
                result = result or UNKNOWN
            elif isinstance(member, ast.FunctionDef) and member.name == "auto_config":
                self.refuse(member, _RECIPE)
            elif not _does_nothing(member):
                self.refuse(member, "would have to be run")
        return result or replace(call, callee=base)

    def _bound(
        self, function: ast.FunctionDef | ast.Lambda, call: Call, skipped: int = 0
    ) -> _Names:
        """The names that the function's body sees. `skipped` is 1 for a method, to skip `self`."""
        own = function.args
        positional = [argument.arg for argument in [*own.posonlyargs, *own.args][skipped:]]
        others = [argument.arg for argument in own.kwonlyargs]
        defaults = [*zip(positional[::-1], own.defaults[::-1], strict=False)]
        defaults += [
            (name, node) for name, node in zip(others, own.kw_defaults, strict=True) if node
        ]
        given = dict(zip(positional, call.positional, strict=False)) | call.named
        if len(call.positional) > len(positional) or given.keys() - {*positional, *others}:
            self.refuse(call.node, "has arguments that are not taken by name there")
        names = self._globals | dict.fromkeys([*positional, *others], UNKNOWN)
        names |= {name: self._defaults[node] for name, node in defaults}
        return names | {name: written.value for name, written in given.items()}

    def _block(self, body: list[ast.stmt], names: _Names, base: Any = None) -> Any:
        """Returns what the block returns or, given its class's `base`, how it calls that."""
        result = None
        for statement in body:
            match statement:
                case ast.Import(aliases):
                    for alias in aliases:
                        name = alias.name if alias.asname else alias.name.partition(".")[0]
                        names[alias.asname or name] = Import(name)
                case ast.ImportFrom(module, aliases) if aliases[0].name != "*":
                    names |= {a.asname or a.name: Import(f"{module}.{a.name}") for a in aliases}
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    names[name] = self._value(value, names)
                    self._refuse_if_foreign(names[name], value)
                case ast.FunctionDef(name) | ast.ClassDef(name) if names is self._globals:
                    names[name] = self._define(statement)
                case ast.Return(ast.expr() as value) if base is None:
                    return self._value(value, names)
                case ast.Expr(
                    ast.Call(ast.Attribute(ast.Call(ast.Name("super")), "__init__")) as call
                ) if base and not result:
                    result = self._call(base, call, names)
                case _ if not _does_nothing(statement):
                    self.refuse(statement, "would have to be run")
        return result

    def _define(self, definition: Any) -> Any:
        """Evaluates base classes and default values now, as Python does. The rest awaits a call."""
        if isinstance(definition, ast.ClassDef):
            self._bases[definition] = [self._value(b, self._globals) for b in definition.bases]
        for node in ast.walk(definition):
            if isinstance(node, ast.arguments):
                for default in filter(None, [*node.defaults, *node.kw_defaults]):
                    self._defaults[default] = self._value(default, self._globals)
        return definition

    def _refuse_if_foreign(self, value: Any, node: ast.expr) -> None:
        """Refuses a call of unknown code, which could change the model even if it is not used."""
        is_foreign = isinstance(value, Call) and not (
            isinstance(value.callee, _DEFINITIONS) or is_from("opennmt", value.callee)
        )
        if is_foreign or value is UNKNOWN:
            self.refuse(node, "would have to be run; write its value")

    def _value(self, node: ast.expr, names: _Names) -> Any:
        match node:
            case ast.Name(name):
                return names.get(name, UNKNOWN)
            case ast.Attribute(owner, name):
                module = self._value(owner, names)
                return Import(f"{module.name}.{name}") if isinstance(module, Import) else UNKNOWN
            case ast.Call(callee):
                return self._call(self._value(callee, names), node, names)
            case ast.Lambda() if names is self._globals:
                return self._define(node)
            case ast.Tuple(items) | ast.List(items):
                values = [self._value(item, names) for item in items]
                return values if all(isinstance(v, int) for v in values) else UNKNOWN
        with suppress(ValueError, TypeError):
            return ast.literal_eval(node)
        return UNKNOWN

    def _call(self, callee: Any, node: ast.Call, names: _Names) -> Call:
        def written(argument: ast.expr) -> Written:
            return Written(self._value(argument, names), argument)

        plain = list(takewhile(lambda argument: not isinstance(argument, ast.Starred), node.args))
        unpacked: list[Any] = [*node.args[len(plain) :], *(k for k in node.keywords if not k.arg)]
        if unpacked:
            self.refuse(unpacked[0], "hides the arguments; name each of them")
        named = {keyword.arg: written(keyword.value) for keyword in node.keywords if keyword.arg}
        return Call(callee, list(map(written, plain)), named, node, bool(unpacked))


def is_from(package: str, value: Any) -> bool:
    return isinstance(value, Import) and value.name.startswith(f"{package}.")


def _does_nothing(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)
