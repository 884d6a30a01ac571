"""Words and word pairs."""

import attrs

from omdkit.plugin import EncodedStage, within


@attrs.frozen
class Words(EncodedStage):
    """Lower-case words and pairs of words, and runs of characters in scripts without spaces."""

    name = encoded_as = "words"
    examples = ({"column": "text"}, {"column": "text", "pairs": False, "characters": 3})

    column: str | int
    pairs: bool = True
    characters: int = attrs.field(
        default=0, validator=within("from 0 to 16", lambda n: 0 <= n <= 16)
    )
    """If not 0, also each run of so many characters, which sees through typos and endings."""
