"""What `certify` found, as text, JSON, HTML and a plot."""

import html
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from omdkit.evaluation.curves import axes_or_new
from omdkit.evaluation.tables import html_table, text_table
from omdkit.protocols.state import Array


class Curve(NamedTuple):
    t: Any
    observed: Array
    bound: Array


@attrs.frozen(eq=False)
class Bound:
    name: str
    measures: str
    u: Array = attrs.field(repr=False)
    """The comparator, with the intercept last."""
    note: str
    """How u was chosen."""
    converged: bool
    curve: Curve = attrs.field(repr=False)
    """Both sides against t, for that one u."""
    violation: str | None
    """Where the theorem fails, beyond rounding."""

    @property
    def observed(self) -> float:
        return float(self.curve.observed[-1])

    @property
    def bound(self) -> float:
        return float(self.curve.bound[-1])

    @property
    def holds(self) -> bool:
        return self.violation is None


@attrs.frozen(eq=False, repr=False)
class Report:
    title: str
    rounds: int
    bounds: Mapping[str, Bound]
    skipped: Mapping[str, str]
    """For each theorem that does not apply, the premise that fails."""

    @property
    def holds(self) -> bool:
        return all(bound.holds for bound in self.bounds.values())

    def _rows(self) -> list[list[str]]:
        return [["theorem", "observed", "bound", "verdict", "comparator u"]] + [
            [
                name,
                f"{b.observed:.6g}",
                f"{b.bound:.6g}",
                "holds" if b.holds else "VIOLATED",
                b.note if b.converged else f"{b.note} (the solver did not converge)",
            ]
            for name, b in self.bounds.items()
        ]

    def _remarks(self) -> list[str]:
        violations = [f"VIOLATED {n}: {b.violation}" for n, b in self.bounds.items() if b.violation]
        return violations + [f"skipped {name}: {why}" for name, why in self.skipped.items()]

    def __repr__(self) -> str:
        table = text_table(self._rows(), right=(1, 2))
        return "\n\n".join(
            [f"{self.title}, {self.rounds:,} rounds", table, "\n".join(self._remarks())]
        )

    def _repr_html_(self) -> str:
        remarks = "".join(f"<li>{html.escape(remark)}</li>" for remark in self._remarks())
        return (
            f"{html_table(self._rows(), f'{self.title}, {self.rounds:,} rounds')}<ul>{remarks}</ul>"
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain data, without the curves. A figure that is infinite is None."""
        bounds = {
            name: {
                "observed": b.observed if math.isfinite(b.observed) else None,
                "bound": b.bound if math.isfinite(b.bound) else None,
                "holds": b.holds,
                "violation": b.violation,
                "note": b.note,
                "converged": b.converged,
                "u": b.u.tolist(),
            }
            for name, b in self.bounds.items()
        }
        return {
            "rows": self.rounds,
            "holds": self.holds,
            "bounds": bounds,
            "skipped": dict(self.skipped),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def plot(self, ax: Any = None) -> Any:
        """Each observed quantity (solid) and its bound (dashed) against t. Gives the axes."""
        ax = axes_or_new(ax)
        # Lemma 1 is in units of its own, so it is drawn only if it is alone or has failed.
        shown = [
            b for b in self.bounds.values() if b.measures != "linearised regret" or not b.holds
        ]
        shown = shown or list(self.bounds.values())
        for b in shown:
            verdict = "" if b.holds else " (VIOLATED)"
            (line,) = ax.plot(b.curve.t, b.curve.observed, label=f"{b.name}: observed{verdict}")
            ax.plot(
                b.curve.t, b.curve.bound, "--", color=line.get_color(), label=f"{b.name}: bound"
            )
        label = ", ".join(dict.fromkeys(b.measures for b in shown))
        if any(b.bound > 30 * abs(other.observed) > 0 for b in shown for other in shown):
            ax.set_yscale(
                "symlog", linthresh=min(abs(b.observed) for b in shown if b.observed) / 10
            )
            label += " (symmetric log scale)"
        ax.set(xlabel="round t", ylabel=label)
        ax.set_title(self.title, fontsize="medium", wrap=True, parse_math=False)
        ax.grid(alpha=0.3)
        left_out = ", ".join(name for name, b in self.bounds.items() if b not in shown)
        note = f"not drawn: {left_out}, which holds and has units of its own" if left_out else None
        ax.legend(fontsize="small", title=note, title_fontsize="small")
        return ax
