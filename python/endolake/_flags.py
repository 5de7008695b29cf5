"""Keywords as the program's flags. The program checks them, so it alone knows which exist."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from ._settings import COMMA_SEPARATED, SINGULARS, TAKE_PAIRS

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

Setting: TypeAlias = Any
"""A flag's value: a text or a number, `True` for a switch, and a list or a dict for a flag that repeats."""


def flags(settings: Mapping[str, Setting]) -> Iterator[str]:
    for key, given in settings.items():
        name = SINGULARS.get(key, key)
        flag = "--" + name.replace("_", "-")
        value = dict(given.items()) if name in TAKE_PAIRS and hasattr(given, "items") else _plain(given)
        if value is True:
            yield flag
        elif value is not None and value is not False:
            try:
                # Joined by `=`, a value is never taken for a flag.
                yield from [f"{flag}={text}" for text in _texts(name, value)]
            except TypeError as error:
                raise TypeError(f"`{key}` cannot be used: {error}") from None


def _texts(name: str, value: Setting) -> list[str]:
    if isinstance(value, Mapping) and name in TAKE_PAIRS:
        return [f"{key}={_text(item)}" for key, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [_text(value)]
    if isinstance(value, Mapping) or (name in COMMA_SEPARATED and isinstance(value, set | frozenset)):
        raise TypeError(f"give a list in the right order, and not a {type(value).__name__}")
    items = [_text(item) for item in value]
    if name not in COMMA_SEPARATED:
        return items
    if any("," in item for item in items):
        raise TypeError("no item may hold a comma")
    return [",".join(items)] if items else []


def _plain(value: Setting) -> Setting:
    """Python's own value for one of NumPy, torch or pandas."""
    return value.tolist() if hasattr(value, "tolist") else value


def _text(given: Setting) -> str:
    value = _plain(given)
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if not isinstance(value, int | float | list | tuple | dict):
        raise TypeError(f"give a text or a number, and not {type(value).__name__}")
    return json.dumps(value, ensure_ascii=False)
