"""Where a model's compositions get their rows. Those that number features alike have one source."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.features import Features, Placed
from omdkit.data.rows import Name, Rows
from omdkit.data.schema import Schema
from omdkit.engine.matrix import NO_ROWS, Matrix
from omdkit.engine.rows import Input, RowBuffer
from omdkit.storage.archive import stored_count


@attrs.define(eq=False)
class Source:
    view: str
    """The feature stages that its rows have been through."""
    features: Features
    max_weights: int | None
    inputs: dict[bool, Input] = attrs.Factory(dict)
    """With the intercept and without."""
    rows: Rows | None = None
    placed: Placed | None = None
    """The rows that the inputs hold, until their names are kept."""

    def input(self, intercept: bool) -> Input:
        if intercept not in self.inputs:
            self.inputs[intercept] = Input(RowBuffer(int(intercept)))
        return self.inputs[intercept]

    def lower_cap(self, heads: int) -> int | None:
        """What `max_names` must fall to with so many heads, if it must.

        It is a power of two, so that it falls only a few times. Buckets take as much room again.
        """
        if not self.max_weights:
            return None
        cap = 1 << max(self.max_weights // (2 * heads), 1).bit_length() - 1
        return cap if cap < (self.features.max_names or math.inf) else None

    def load(self, rows: Rows, is_learned: NDArray[np.bool_]) -> int | None:
        """Gives the number of rows after which its names are full, if they fill."""
        self.rows = rows.views.get(self.view, rows)
        self.placed = self.features.place(self.rows, is_learned)
        self.bind(self.placed.matrix)
        return self.placed.filled_at

    def bind(self, matrix: Matrix) -> None:
        for given in self.inputs.values():
            given.bind(matrix)
            given.learned_width = 0

    def keep_names(self) -> None:
        """Those of the rows that were learned. Doing so twice changes nothing."""
        if self.placed:
            reached = max(given.learned_width for given in self.inputs.values())
            self.features.keep(self.placed, reached)

    def release(self) -> None:
        """So that a model does not keep its caller's arrays alive."""
        self.rows = self.placed = None
        self.bind(NO_ROWS)

    def names_beyond(self, width: int, row: int) -> Sequence[Name]:
        """Those of a row that are not among the first so many features."""
        new = self.placed.new_names if self.placed else ()
        known = set([*self.features.names, *new][:width])
        if self.rows and self.rows.names:
            new = [self.rows.names[j] for j in self.rows.matrix.row(row)[0]]
        return [name for name in new if name not in known]

    def export(self) -> dict[str, Any]:
        return {"width": self.features.width, "names": list(self.features.names)}

    def restore(self, header: Mapping[str, Any], schema: Schema) -> None:
        features = self.features
        width, bits = stored_count(header, "width", features.limit), schema.reading.hash_bits
        if features.width:
            if (width, header["names"]) != (features.width, features.names):
                raise ValueError("its members' features differ")
        elif schema.named and not bits:
            features.add(list(header["names"]))
            if len(features.columns) != width or {type(n) for n in features.names} - {str, int}:
                raise ValueError("its names do not match its width")
        elif width > (1 << bits if bits else schema.input_width):
            raise ValueError("its width is more than that of its input")
        features.width = width
