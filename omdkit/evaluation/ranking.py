"""What `compare` found, as text, JSON, HTML and a plot."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from omdkit.errors import DataError
from omdkit.evaluation.curves import axes_or_new
from omdkit.evaluation.metrics import NAMES
from omdkit.evaluation.tables import html_table, printable, text_table
from omdkit.models.model import Model


@attrs.frozen(eq=False)
class Result:
    name: str
    model: Model
    rows: int
    metrics: Mapping[str, float]
    """Progressive: log_loss and error_rate, or rmse and mae."""
    rows_per_second: float
    nonzero_weights: int | None
    """None for a model that has no weights."""
    curve: tuple[Sequence[int], Sequence[float]] = attrs.field(repr=False)
    """Rows seen, and the ranking metric up to there."""
    failure: str | None
    """Why the model stopped early. Such a model has no metrics."""


@attrs.frozen(eq=False, repr=False)
class Ranking:
    task: str
    metric: str
    rows: int
    skipped: int
    results: Sequence[Result]
    """The best first, and those that failed last."""

    @property
    def winner(self) -> Result:
        if self.results[0].failure:
            raise DataError(
                f"every model failed; {self.results[0].name}: {self.results[0].failure}"
            )
        return self.results[0]

    def _title(self) -> str:
        skipped = f" ({self.skipped:,} skipped)" if self.skipped else ""
        return (
            f"{self.task}, {self.rows:,} rows{skipped}, ranked by progressive {NAMES[self.metric]}"
        )

    def _rows(self) -> list[list[str]]:
        shown = [key for key in NAMES if any(key in result.metrics for result in self.results)]
        rows = [["", "model", *(NAMES[key] for key in shown), "rows/s", "non-zero weights", ""]]
        for place, r in enumerate(self.results, 1):
            figures = [f"{r.metrics[key]:.5g}" if key in r.metrics else "-" for key in shown]
            counts = r.rows_per_second, r.nonzero_weights
            sizes = ["-" if r.failure or count is None else f"{count:,.0f}" for count in counts]
            rows.append(
                ["-" if r.failure else str(place), r.name, *figures, *sizes, r.failure or ""]
            )
        return rows

    def __repr__(self) -> str:
        rows = self._rows()
        return f"{self._title()}\n\n{text_table(rows, right=range(2, len(rows[0]) - 1))}"

    def _repr_html_(self) -> str:
        return html_table(self._rows(), self._title())

    def to_dict(self) -> dict[str, Any]:
        """Plain data, without the curves."""
        results = [
            {
                "name": r.name,
                "rows": r.rows,
                **r.metrics,
                "rows_per_second": r.rows_per_second,
                "nonzero_weights": r.nonzero_weights,
                "failure": r.failure,
                "spec": r.model.spec,
            }
            for r in self.results
        ]
        return {**attrs.asdict(self, recurse=False), "results": results}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def plot(self, ax: Any = None) -> Any:
        """The learning curves of the models that finished. Gives the axes."""
        ax = axes_or_new(ax)
        finished = [result for result in self.results if not result.failure] or [self.winner]
        lines = [
            ax.plot(*r.curve, ("-", "--", ":")[k // 10 % 3], linewidth=1.2 if k else 2.5)[0]
            for k, r in enumerate(finished)
        ]
        # The first rows and the worst models would otherwise flatten all that matters.
        best = finished[0].metrics[self.metric]
        middle = finished[len(finished) // 2].metrics[self.metric]
        ax.set(xscale="log", xlabel="rows", ylabel=f"progressive {NAMES[self.metric]}")
        ax.set(
            xlim=(min(30, self.rows / 3), self.rows),
            ylim=(0.8 * best, 2.5 * min(middle, 3 * best) or 1),
        )
        ax.set_title(self._title(), fontsize="medium")
        ax.grid(alpha=0.3)
        names = [printable(result.name).replace("$", r"\$") for result in finished]
        ax.legend(lines, names, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        return ax
