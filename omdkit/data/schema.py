"""What a model knows of the form of its input."""

from typing import Any

import attrs

from omdkit.data.rows import Input, Reading
from omdkit.errors import DataError


@attrs.define(eq=False)
class Schema:
    reading: Reading
    named: bool | None = None
    """None until the first row is learned."""
    input_width: int = 0
    """The columns of positional input, before any hashing."""
    table: Any = None
    """How the model's file was read, if it came from one."""

    def check(self, given: Input) -> None:
        if self.named is not None and self.named != (given.form == "named"):
            forms = [
                "positional (an array, a sparse matrix or svmlight)",
                "named (dicts or a table)",
            ]
            raise DataError(
                f"the model's features are {forms[self.named]}, and this input is "
                f"{forms[not self.named]}; the two cannot be matched"
            )
        if given.form == "dense" and self.named is False and given.width != self.input_width:
            raise DataError(
                f"the model has {self.input_width:,} features and this input has {given.width:,}"
            )

    def keep(self, given: Input) -> None:
        """Record that rows of this input were learned."""
        self.named = given.form == "named"
        self.input_width = max(self.input_width, given.width)
