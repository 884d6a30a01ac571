"""Whether a spec will mean the same when it is read back."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from omdkit.errors import ModelFileError
from omdkit.parts import is_part, parameters_of
from omdkit.registry import registry


def check_savable(parts: Iterable[Any], spec: Mapping[str, Any]) -> None:
    for part in parts:
        _check_registered(part)
    try:
        json.dumps(spec, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ModelFileError(
            f"this model cannot be saved, because a parameter is not plain data: {error}"
        ) from None


def _check_registered(part: Any) -> None:
    if registry().entry_of(type(part)) is None:
        raise ModelFileError(
            f"this model cannot be saved, because nothing could find {part.name!r} again: "
            f"pass {type(part).__name__} to omdkit.register, or ship it in a plugin"
        )
    for value in filter(is_part, parameters_of(part).values()):
        _check_registered(value)
