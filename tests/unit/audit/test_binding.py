import contextlib
import dataclasses
import functools
import typing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verlforge.audit.binding import Call, refusal


def passing(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def renaming(function, old="old"):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, a=kwargs.pop(old), **kwargs)

    return wrapper


def supplying(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(1, *args, **kwargs)

    return wrapper


def replacing(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return print(*args, **kwargs)

    return wrapper


def plain(a):
    yield


@dataclasses.dataclass
class Data:
    a: int

    def method(self, a): ...
    @passing
    def __call__(self, a): ...
    @classmethod
    def of_class(cls, a): ...
    @staticmethod
    def static(a): ...


class Pair(typing.NamedTuple):
    a: int


class Factory:
    def __new__(cls, **options):
        return Data(1)

    def __init__(self): ...
    def method(self): ...


@pytest.mark.parametrize(
    ("value", "members"),
    [
        (plain, []),
        (passing(passing(plain)), []),
        (functools.cache(plain), []),
        (contextlib.contextmanager(plain), []),
        (functools.partial(lambda first, a: None, 1), []),
        (Pair, []),
        (Data, []),
        (Data(1), []),
        (Data(1).method, []),
        (Data, ["of_class"]),
        (Data, ["static"]),
        (Data, ["(subclass)"]),
        (Data, ["()", "method"]),
        (Data, ["()", "static"]),
        (Data, ["(super)", "__init__"]),
    ],
)
def test_each_kind_of_callable_is_bound(value, members):
    assert refusal(value, members, Call(1, [], True)) == {}
    assert refusal(value, members, Call(0, ["a"], True)) == {}
    assert refusal(value, members, Call(0, [], False)) == {}
    assert refusal(value, members, Call(0, [], True))["required"] == ["a"]
    assert refusal(value, members, Call(2, [], False))["surplus"] == 1
    found = refusal(value, members, Call(1, ["old"], False))
    assert found["unknown"] == ["old"]


def test_a_decorator_that_changes_the_arguments_is_trusted():
    assert refusal(renaming(plain), [], Call(0, ["old"], True)) == {}
    assert refusal(replacing(plain), [], Call(2, [], True)) == {}
    assert refusal(supplying(plain), [], Call(0, [], True)) == {}
    assert refusal(renaming(plain), [], Call(0, ["other"], True)) == {}


@pytest.mark.parametrize(
    ("value", "members"), [(Factory, []), (Factory, ["()", "method"]), (dict, []), (print, [])]
)
def test_what_has_no_known_signature_accepts_anything(value, members):
    assert refusal(value, members, Call(0, ["any"], True)) == {}


@given(
    st.sampled_from(["", "a", "a, /", "a, /, b", "a, b=1", "a=1, /, b=1"]),
    st.sampled_from(["", "*rest", "*, c", "*rest, c=1"]),
    st.sampled_from(["", "**more"]),
    st.integers(0, 3),
    st.lists(st.sampled_from("abcd"), unique=True),
)
def test_a_call_is_refused_just_when_python_refuses_it(first, middle, last, count, keywords):
    function = eval(f"lambda {', '.join(filter(None, [first, middle, last]))}: True")
    works = False
    with contextlib.suppress(TypeError):
        works = function(*range(count), **dict.fromkeys(keywords))
    assert works == (refusal(function, [], Call(count, keywords, True)) == {})
