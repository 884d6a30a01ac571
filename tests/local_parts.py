"""Parts that no registry knows. Stored pickles name this module."""

from typing import Any

import attrs

from omdkit.plugin import DiagonalQuadratic


@attrs.frozen
class Unlisted(DiagonalQuadratic):
    """Its parameter need not be plain data."""

    name = "unlisted"
    strengths: Any = (1.0,)

    def curvature(self, state):
        return max(self.strengths)
