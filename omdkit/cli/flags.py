"""The flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import attrs
from typer import Argument, Option

from omdkit.data.files.options import ReadOptions

Data = Annotated[
    list[str],
    Argument(
        metavar="DATA...",
        help="CSV, JSON Lines, Parquet or svmlight files, gzipped or not; - is standard input.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Plot = Annotated[str | None, Option(metavar="FILE", help="Draw the curves, as PNG, SVG or PDF.")]
Engine = Annotated[Literal["compiled", "reference"] | None, Option(help="Default: the fastest.")]


def _column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text)


@attrs.frozen
class ReaderFlags:
    target: Annotated[str | None, _column("A name, or a position from 0. Default: the last.")] = (
        None
    )
    drop: Annotated[list[str] | None, _column("Leave it out. Repeatable.")] = None
    weight: Annotated[str | None, _column("Each row's weight.")] = None
    categorical: Annotated[list[str] | None, _column("Its numbers are codes. Repeatable.")] = None
    skip_bad: Annotated[bool, Option("--skip-bad", help="Skip and count bad rows.")] = False
    format: Annotated[
        Literal["csv", "jsonl", "parquet", "svmlight"] | None, Option(help="Default: detected.")
    ] = None
    header: Annotated[bool | None, Option(help="Whether the first row holds names.")] = None
    skip_lines: Annotated[int | None, Option(metavar="N", help="Lines above the table.")] = None
    delimiter: Annotated[str | None, Option(metavar="CHAR", help="Between cells, or 'tab'.")] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="'.' or ','.")] = None
    na: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Marks a missing value. Repeatable.")
    ] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="Default: utf-8.")] = None

    def options(self, **more: Any) -> ReadOptions:
        given = attrs.asdict(self, filter=lambda field, _: field.name != "skip_bad")
        given |= {key: tuple(given[key] or ()) for key in ("drop", "categorical", "na")}
        given["delimiter"] = "\t" if self.delimiter in ("tab", r"\t") else self.delimiter
        given["categorical"] += more.pop("categorical", ())
        return ReadOptions(**given, **more)


@attrs.frozen
class SpecFlags:
    """Each overrides the same key of a spec."""

    task: Annotated[
        Literal["binary", "multiclass", "regression"] | None,
        Option(help="Default: inferred from the model and the target."),
    ] = None
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The positive label. Default: the greater.")
    ] = None
    missing: Annotated[
        Literal["absent", "error"] | None, Option(help="What a missing value is. Default: absent.")
    ] = None
    hash_bits: Annotated[
        int | None, Option(metavar="N", help="Hash features into 2^N weights.")
    ] = None

    def overrides(self) -> dict[str, Any]:
        return {key: value for key, value in attrs.asdict(self).items() if value is not None}


@attrs.frozen
class ModelFlags:
    spec: Annotated[str | None, Option(metavar="FILE", help="A YAML spec.")] = None
    preset: Annotated[str | None, Option(metavar="NAME", help="A preset. Default: auto.")] = None
    resume: Annotated[str | None, Option(metavar="MODEL", help="A saved model.")] = None
    set: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="A key of the preset or spec, in YAML. Repeatable."),
    ] = None
    engine: Engine = None


def expand_flags(command: Any) -> Callable[..., None]:
    """Typer wants every flag in a command's signature, so spell out each group that it takes."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for parameter in inspect.signature(command).parameters.values():
        if attrs.has(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        made = {
            name: group(**{key: values.pop(key) for key in attrs.fields_dict(group)})
            for name, group in groups.items()
        }
        command(**values, **made)

    flat = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(expanded)["__signature__"] = inspect.Signature(flat)
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return expanded
