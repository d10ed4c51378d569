"""Binds a call's arguments to what it calls. It may use only the standard library of 3.8.

It trusts only the code of Python functions, since a declared signature may leave things out.
"""

from __future__ import annotations

import abc
import ast
import contextlib
import functools
import inspect
import textwrap
import types
from typing import Any, NamedTuple

_PLAIN_METACLASSES = (type, abc.ABCMeta)
# These are written in C, and pass everything on to `__wrapped__`.
_PASS_ON = ("_lru_cache_wrapper", "_ArrayFunctionDispatcher")


class Call(NamedTuple):
    positional: int
    keywords: list[str]
    complete: bool

    def with_self(self) -> Call:
        return self._replace(positional=self.positional + 1)


def refusal(value: Any, members: list[str], call: Call) -> dict[str, Any]:
    """Follows the members from a class, and says why the call fails. If it works, gives {}."""
    if not members:
        return _of_callable(value, call)
    if not isinstance(value, type):
        return {}
    if members == ["(subclass)"]:
        # A metaclass or a hook may write a constructor for each subclass.
        hooks = (base for base in value.__mro__[:-1] if "__init_subclass__" in vars(base))
        is_plain = type(value) in _PLAIN_METACLASSES and all(b.__name__ == "Generic" for b in hooks)
        return _of_callable(value, call) if is_plain else {}
    if members[0] not in ("()", "(super)"):
        return refusal(getattr(value, members[0], None), members[1:], call)
    if len(members) != 2 or members[1] in ("__new__", "__init_subclass__"):
        return {}
    if members[0] == "()" and not _makes_itself(value):
        return {}
    method = next((vars(b)[members[1]] for b in value.__mro__ if members[1] in vars(b)), None)
    if isinstance(method, types.FunctionType):
        return _of_callable(method, call.with_self())
    is_known = isinstance(method, (classmethod, staticmethod))
    return _of_callable(getattr(value, members[1]), call) if is_known else {}


def _makes_itself(kind: type) -> bool:
    """Otherwise calling the class may give an object of another class."""
    customs = (type(kind).__call__, kind.__new__)
    return not any(isinstance(each, types.FunctionType) for each in customs)


def _of_callable(value: Any, call: Call) -> dict[str, Any]:
    if isinstance(value, types.MethodType):
        return _of_callable(value.__func__, call.with_self())
    if isinstance(value, functools.partial):
        keywords = list({**value.keywords, **dict.fromkeys(call.keywords)})
        positional = call.positional + len(value.args)
        return _of_callable(value.func, Call(positional, keywords, call.complete))
    if type(value).__name__ in _PASS_ON:
        return _of_callable(value.__wrapped__, call)
    if isinstance(value, type) and not isinstance(type(value).__call__, types.FunctionType):
        constructor = inspect.getattr_static(value, "__init__")
        first = constructor if _makes_itself(value) else value.__new__
        found = _of_function(first, call.with_self())
        return found and {**found, "is_error": issubclass(value, BaseException)}
    if isinstance(value, types.FunctionType):
        return _of_function(value, call)
    return _of_function(inspect.getattr_static(type(value), "__call__", None), call.with_self())


def _of_function(function: Any, call: Call) -> dict[str, Any]:
    if not isinstance(function, types.FunctionType):
        return {}
    if found := _mismatch(function, call):
        return found
    code, wrapped = function.__code__, vars(function).get("__wrapped__")
    if wrapped is None or not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        return {}
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    found = _of_callable(wrapped, call)
    # A decorator that touches the arguments may supply one, or take keywords of its own.
    return found if found and _passes_on(function) and not set(named) & set(call.keywords) else {}


def _mismatch(function: types.FunctionType, call: Call) -> dict[str, Any]:
    code = function.__code__
    ordered = code.co_varnames[: code.co_argcount]
    by_keyword = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    accepted = {*ordered[code.co_posonlyargcount :], *by_keyword}
    takes_any = code.co_flags & inspect.CO_VARKEYWORDS
    given = {*ordered[: call.positional], *accepted.intersection(call.keywords)}
    required = [*ordered[: max(0, len(ordered) - len(function.__defaults__ or ()))]]
    required += [name for name in by_keyword if name not in (function.__kwdefaults__ or {})]
    surplus = 0 if code.co_flags & inspect.CO_VARARGS else call.positional - len(ordered)
    found = {
        "unknown": [name for name in call.keywords if not (name in accepted or takes_any)],
        "surplus": max(0, surplus),
        "twice": [n for n in ordered[: call.positional] if n in accepted and n in call.keywords],
        "required": [name for name in required if call.complete and name not in given],
    }
    return found if any(found.values()) else {}


def _passes_on(wrapper: types.FunctionType) -> bool:
    """Whether a decorator's wrapper does nothing with its arguments but hand them all on."""
    if wrapper.__globals__ is vars(contextlib) and wrapper.__code__.co_name == "helper":
        return True  # It is that of `contextmanager`.
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(wrapper.__code__))).body[0]
    except (OSError, SyntaxError):
        return False
    if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        return False
    spec = node.args
    if not (spec.vararg and spec.kwarg) or spec.defaults or spec.kwonlyargs:
        return False
    rest = (spec.vararg.arg, spec.kwarg.arg)
    named = ", ".join([*(a.arg for a in spec.posonlyargs + spec.args), "*{}, **{}".format(*rest)])
    inner = [
        name for name, value in _closure(wrapper).items() if value is vars(wrapper)["__wrapped__"]
    ]
    models = [ast.dump(ast.parse(f"{name}({named})", mode="eval").body) for name in inner]
    nodes = list(ast.walk(node))
    forwards = [n for n in nodes if isinstance(n, ast.Call) and ast.dump(n) in models]
    mentions = [n for n in nodes if isinstance(n, ast.Name) and n.id in rest]
    return bool(forwards) and len(mentions) == 2 * len(forwards)


def _closure(function: types.FunctionType) -> dict[str, Any]:
    found = {}
    for number, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The cell is empty.
            found[function.__code__.co_freevars[number]] = cell.cell_contents
    return found
