"""Products of columns."""

import attrs

from omdkit.plugin import Column, EncodedStage

_MOST_COLUMNS = 64


@attrs.frozen
class Cross(EncodedStage):
    """Each pair of its columns: a feature for two categories together, a product for numbers."""

    name = encoded_as = "cross"
    keeps_columns = True
    examples = ({"columns": ("a", "b")}, {"columns": ("a", "b", "c")})

    columns: tuple[str | int, ...] = attrs.field()

    @columns.validator
    def _are_several(self, _: object, columns: tuple[str | int, ...]) -> None:
        if not 2 <= len(columns) == len(set(columns)) <= _MOST_COLUMNS:
            raise ValueError(f"`columns` lists from 2 to {_MOST_COLUMNS} different columns")

    @property
    def reads(self) -> tuple[str | int, ...]:
        return self.columns

    def role(self, column: Column) -> str:
        return "crossed"
