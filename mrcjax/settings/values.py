"""Checks values against their declared types: settings, arguments and stored records alike."""

import ast
import contextlib
import dataclasses
import functools
import inspect
import math
import numbers
import os
import re
import reprlib
import types
import typing
from abc import ABCMeta
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, ParamSpec, TypeVar

from mrcjax.errors import InputError, check_choice

T = TypeVar("T")
P = ParamSpec("P")


@dataclasses.dataclass(frozen=True)
class Bound:
    """Narrows a type, as in `Annotated[int, Bound("even", lambda x: x % 2 == 0)]`."""

    words: str
    holds: Callable[[Any], bool]


Positive = Annotated[T, Bound("above 0", lambda x: x > 0)]
NonNegative = Annotated[T, Bound("0 or more", lambda x: x >= 0)]
Finite = Annotated[float, Bound("finite", math.isfinite)]
Share = Annotated[float, Bound("at least 0 and below 1", lambda x: 0 <= x < 1)]
Budget = Annotated[float, Bound("a share, above 0 and at most 1", lambda x: 0 < x <= 1)]
Seed = Annotated[int, Bound(f"a whole number from 0 to {2**32 - 1}", lambda x: 0 <= x < 2**32)]
#: Text that may be empty. A plain `str` may not: that is what an unset shell variable gives.
MaybeBlank = Annotated[str, "maybe blank"]

_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_RANGE = re.compile(r"\s*(\d{1,18})(?:\s*-\s*(\d{1,18}))?\s*")
_LONGEST_RANGE = 10_000
_LISTS = (tuple, list, Sequence, Collection, Iterable)
_NOUNS: dict[Any, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    os.PathLike: "a path",
    Callable: "a function",
    **dict.fromkeys((dict, Mapping), "a dictionary"),
    **dict.fromkeys(_LISTS, "a list"),
}


class Checked:
    """Base of a frozen dataclass that checks and normalises its fields when it is made."""

    #: What stands before a field's name in a message, such as `train`.
    section: ClassVar[str] = ""

    def __init_subclass__(cls, section: str = "") -> None:
        cls.section = section or cls.section

    def __post_init__(self) -> None:
        own: type = type(self)
        for name, kind in field_types(own).items():
            value = checked(kind, getattr(self, name), f"{self.section}.{name}".lstrip("."))
            object.__setattr__(self, name, value)


def checks_arguments(function: Callable[P, T]) -> Callable[P, T]:
    """Checks and normalises each argument by its annotation, unless that is in quotes."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checking(*args: P.args, **kwargs: P.kwargs) -> T:
        given = signature.bind(*args, **kwargs)
        for name, value in given.arguments.items():
            each = signature.parameters[name]
            is_single = each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            if is_single and each.annotation is not each.empty:
                given.arguments[name] = checked(each.annotation, value, name)
        return function(*given.args, **given.kwargs)

    return checking


def from_record(kind: type[T], record: Any, where: object, *, ignore_unknown: bool = False) -> T:
    """Builds a dataclass from JSON. Missing keys take their defaults; faults name `where`."""
    try:
        if not isinstance(record, Mapping):
            raise _mismatch(dict, record, "the content")
        return _built(kind, record, "", ignore_unknown)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def checked(kind: Any, value: Any, name: str) -> Any:
    """Gives `value` in plain Python types, or raises an `InputError` that names `name`.

    An int stays an int where a float is declared, and so do 0 and 1 for a bool: a job's folder is
    named by a hash of its settings as they were written. Types such as protocols are not checked.
    """
    if kind is Any and isinstance(value, str):
        kind = str
    return _checked(kind, value, name, False)


def parse_list(value: Any) -> list[Any]:
    """Reads the items of a list option, from a flag or from Python.

    Only commas divide text, since a name may hold spaces, brackets and apostrophes. Text may also
    spell a list as Python or JSON does. Any other single value is a list of one.

    >>> parse_list("p2q, question:Paris Texas")
    ['p2q', 'question:Paris Texas']
    """
    if not isinstance(value, str):
        is_scalar = getattr(value, "shape", None) == ()
        return list(value) if _fits(list, value) and not is_scalar else [value]
    text = value.strip()
    if text.startswith(("[", "(")):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            if isinstance(items := ast.literal_eval(text), list | tuple):
                return list(items)
    if bracketed := _BRACKETED.fullmatch(text):
        text = bracketed[1]
    return [item.strip() for item in text.split(",") if item.strip()]


def parse_whole_numbers(value: Any) -> list[Any]:
    """Reads a list in which `2-5` includes 5. Any other item is left for `checked` to refuse."""
    found: list[Any] = []
    for item in parse_list(value):
        ends = _RANGE.fullmatch(item) if isinstance(item, str) else None
        spelled = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
        found += spelled if 0 < len(spelled) <= _LONGEST_RANGE else [item]
    return found


@functools.cache
def field_types(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}


def alternatives(kind: Any) -> tuple[Any, ...]:
    """Gives a union's members. Any other type is its own only member."""
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return typing.get_args(kind) if is_union else (kind,)


def bare(kind: Any) -> Any:
    """Strips a type of its bounds and its items' types."""
    if typing.get_origin(kind) is Annotated:
        return bare(kind.__origin__)
    return typing.get_origin(kind) or kind


def _checked(kind: Any, value: Any, name: str, ignore_unknown: bool) -> Any:
    if getattr(value, "shape", None) == () and hasattr(value, "item"):  # NumPy's and JAX's scalars
        value = value.item()
    fitting = [each for each in alternatives(kind) if _fits(each, value)]
    if not fitting:
        raise _mismatch(kind, value, name)
    # What needs no conversion comes first, so that a path stays a path.
    exact = (each for each in fitting if _is_class(bare(each)) and isinstance(value, bare(each)))
    kind = next(exact, fitting[0])
    if typing.get_origin(kind) is not Annotated:
        return _converted(kind, value, name, ignore_unknown)
    if kind != MaybeBlank or value != str(value) or value.strip():
        value = _checked(kind.__origin__, value, name, ignore_unknown)
    for bound in kind.__metadata__:
        if isinstance(bound, Bound) and value is not None and not bound.holds(value):
            raise InputError(f"{name} must be {bound.words}, not {value!r}.")
    return value


def _fits(kind: Any, value: Any) -> bool:
    """Looks only at the sort of the value. What it holds is checked as it is converted."""
    if typing.get_origin(kind) is Annotated:
        return any(_fits(each, value) for each in alternatives(kind.__origin__))
    sort = bare(kind)
    if sort in (int, float):
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or value != value:
            return False
        return sort is float or value % 1 == 0
    if sort is bool:
        return isinstance(value, int) and value in (0, 1)
    if sort is str:
        return isinstance(value, str | os.PathLike)
    if sort in _LISTS:
        return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    if sort in (dict, Mapping) or (_is_record(sort) and not isinstance(value, sort)):
        return hasattr(value, "keys")
    if _is_class(sort):
        return isinstance(value, sort)
    return value is not None or sort is Any


def _converted(kind: Any, value: Any, name: str, ignore_unknown: bool) -> Any:
    sort, inner = bare(kind), typing.get_args(kind)
    check = functools.partial(_checked, ignore_unknown=ignore_unknown)
    if sort is int:
        # A subclass is kept, since it may show that nobody chose the value.
        return value if isinstance(value, int) and not isinstance(value, bool) else int(value)
    if sort is float:
        return value if isinstance(value, int | float) else float(value)
    if sort is str:
        if not os.fspath(value).strip():
            raise InputError(f"{name} is empty. Give it a value, or leave it out.")
        return os.fspath(value)
    if sort is Literal:
        check_choice(name, value, inner)
    elif sort in _LISTS and inner:
        items = list(value)
        kinds = inner if sort is tuple and inner[-1] is not ... else inner[:1] * len(items)
        if len(kinds) != len(items):
            raise InputError(f"{name} must hold {len(kinds)} items, not {len(items)}.")
        items = [check(kinds[i], item, f"{name}[{i}]") for i, item in enumerate(items)]
        return tuple(items) if sort is tuple else items
    elif sort in (dict, Mapping) and inner:
        return {
            check(inner[0], key, f"A key of {name}"): check(inner[1], each, f"{name}[{key!r}]")
            for key, each in dict(value).items()
        }
    elif _is_record(sort) and not isinstance(value, sort):
        return _built(sort, dict(value), f"{name}.", ignore_unknown)
    return value


def _built(kind: Any, record: Mapping[str, Any], prefix: str, ignore_unknown: bool) -> Any:
    kinds = field_types(kind)
    for key in () if ignore_unknown else record:
        check_choice(f"key of {prefix[:-1]}:" if prefix else "key", key, kinds)
    for name, parameter in inspect.signature(kind).parameters.items():
        if name not in record and parameter.default is parameter.empty:
            raise InputError(f"{prefix}{name} is missing.")
    given = [key for key in record if key in kinds]
    return kind(**{k: _checked(kinds[k], record[k], prefix + k, ignore_unknown) for k in given})


def _is_class(kind: Any) -> bool:
    """Protocols and array types have metaclasses of their own, and are left alone."""
    return type(kind) in (type, ABCMeta)


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and dataclasses.is_dataclass(kind)


def _mismatch(kind: Any, value: Any, name: str) -> InputError:
    nouns = " or ".join(dict.fromkeys(_nouns(kind))) or "None"
    return InputError(f"{name} must be {nouns}, not {reprlib.repr(value)}.")


def _nouns(kind: Any) -> Iterable[str]:
    for each in alternatives(kind):
        if typing.get_origin(each) is Annotated:
            yield from _nouns(each.__origin__)
        elif bare(each) is Literal:
            yield from map(repr, typing.get_args(each))
        elif each is not types.NoneType:
            yield _NOUNS.get(bare(each)) or f"a {getattr(each, '__name__', 'value')}"
