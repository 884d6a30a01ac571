"""Lets a pickle from an earlier release lack what its class has gained since."""

from typing import Any

import attrs


def default_if_unset(instance: Any, name: str) -> Any:
    """A `__getattr__`. It is here and not in `storage`, since the classes themselves need it."""
    cls = type(instance)
    field = attrs.fields_dict(cls).get(name) if attrs.has(cls) else None
    if field is None or field.default is attrs.NOTHING:
        raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")
    return field.default
