"""What a release made public stays: its names, signatures and flags.

To record this release's: python tests/test_released_api.py
"""

import importlib
import inspect
import json
from pathlib import Path

import click
import pytest

import omdkit
from omdkit import cli
from omdkit.plugin import Trait

RELEASED = Path(__file__).parent / "storage/released"
MODULES = [
    f"omdkit{suffix}"
    for suffix in (
        *("", ".plugin", ".errors", ".checks"),
        *(".adapters.sklearn", ".adapters.river", ".adapters.dask"),
        *(".regularizers", ".rules", ".schedules", ".losses", ".penalties"),
    )
]


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [[p.name, p.kind.name, shown_default(p)] for p in found]


def shown_default(parameter):
    if parameter.default is parameter.empty:
        return None
    return "..." if " at 0x" in repr(parameter.default) else repr(parameter.default)


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("omdkit")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    return sorted(name for name in names if not name.startswith("_"))


def surface():
    """Each public thing's parameters, as [name, kind, default]."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            is_ours = getattr(thing, "__module__", "").startswith("omdkit")
            found[path] = parameters(thing) if is_ours and thing is not Trait else []
            for member in members(thing) if inspect.isclass(thing) else ():
                method = getattr(thing, member, None)
                found[f"{path}.{member}"] = parameters(method) if inspect.isfunction(method) else []
    context = click.Context(cli._omdkit)
    for name in cli._omdkit.list_commands(context):
        found[f"omdkit {name}"] = []
        for flag in cli._omdkit.get_command(context, name).params:
            choices = flag.type.choices if isinstance(flag.type, click.Choice) else ()
            how = "repeated" if flag.multiple else "switch" * getattr(flag, "is_flag", False)
            for word in [*flag.opts, *flag.secondary_opts]:
                found[f"omdkit {name} {word} {how}".strip()] = []
                found |= {f"omdkit {name} {word}={choice}": [] for choice in choices}
    return found


def breaks(old, new):
    """Why a call that suits the old parameters might not suit the new."""
    by_name = {name: (kind, default) for name, kind, default in new}
    for place, (name, kind, default) in enumerate(old):
        if name not in by_name:
            yield f"{name} is gone"
        elif kind.startswith("POSITIONAL") and new[place][:2] != [name, kind]:
            yield f"{name} has moved"
        elif default is not None and by_name[name][1] != default:
            yield f"{name} has another default"
    for name in by_name.keys() - {name for name, _, _ in old}:
        if by_name[name][1] is None and not by_name[name][0].startswith("VAR"):
            yield f"{name} is new and required"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("api-*.json")), ids=lambda path: path.stem)
def test_every_released_name_signature_and_flag_is_still_there(path):
    released, now = json.loads(path.read_text(encoding="utf-8")), surface()
    assert len(released) > 500
    assert not released.keys() - now.keys()
    assert not [(name, why) for name in released for why in breaks(released[name], now[name])]


def test_each_kind_of_break_is_seen():
    old = parameters(lambda a, b=1, *, c=2: None)
    assert not list(breaks(old, parameters(lambda a, b=1, d=0, *, c=2: None)))
    assert list(breaks(old, parameters(lambda e, a, b=2: None))) == [
        *("a has moved", "b has moved", "c is gone", "e is new and required")
    ]
    assert list(breaks(old, parameters(lambda a, b=1, *, c=3: None))) == ["c has another default"]


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in surface().items())
    (RELEASED / f"api-{omdkit.__version__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
