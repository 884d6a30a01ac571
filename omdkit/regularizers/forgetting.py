"""What the regularizers that can forget have in common.

θ only ever gains z, so each keeps the part of θ that still counts, and its g_t gains ⟨d_t, w⟩ for
the rest, d_t. Lemma 1 holds for any such sequence.
"""

from typing import Any

import attrs

from omdkit.plugin import FEATURES, Field, Trait, within

FLOOR = 1e-6
"""The share of its weight in A that a direction keeps, however long no row excites it."""
NEEDS = (Trait.CONSTANT, Trait.NO_PENALTY)
"""A schedule or a penalty would grow with all the rounds, and swamp the few that count."""


def factor() -> Any:
    """The parameter `forget`."""
    validator = within("above 0 and at most 1", lambda share: 0 < share <= 1)
    return attrs.field(default=None, validator=validator, kw_only=True)


def per_feature_if(is_used: bool, *names: str) -> dict[str, Field]:
    """Kernels name these fields either way. Unused, they take no room and are not stored."""
    return dict.fromkeys(names, Field((FEATURES,)) if is_used else Field(role="scratch"))
