"""The figures of /status and /metrics."""

import time
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from omdkit_serve.losses import RECENT_ROWS
from omdkit_serve.service import Service

_BUCKETS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0
_LOSSES = {
    "metrics": ("omdkit_recent_loss", f"Over the last {RECENT_ROWS} labels, as scored on arrival."),
    "long_run": ("omdkit_long_run_loss", "Over all this model's labels."),
    "constant": ("omdkit_constant_loss", "Of the mean or the classes' shares, on the last labels."),
}


def status_of(service: Service) -> dict[str, Any]:
    served, losses = service.served, service.served.losses
    return {
        "rounds": served.model.rounds,
        "pending": service.pending,
        "task": served.task,
        **served.status(),
        "metrics": losses.recent(),
        "long_run": losses.long_run(),
        "constant": losses.constant(),
        "worse_of_late": losses.is_worse_of_late,
        "columns": service.columns.shares(),
    }


class Monitor(Collector):
    def __init__(self, service: Service) -> None:
        self._service, self._registry = service, CollectorRegistry()
        self._seconds = Histogram(
            "omdkit_request_seconds",
            "From a POST's arrival to its answer.",
            ["route", "status"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._series: dict[tuple[str, int], Histogram] = {}
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def note(self, route: str, status: int, began: float) -> None:
        if (key := (route, status)) not in self._series:
            self._series[key] = self._seconds.labels(route, status)
        self._series[key].observe(time.perf_counter() - began)

    def collect(self) -> Iterator[Metric]:
        service, status = self._service, status_of(self._service)
        yield CounterMetricFamily("omdkit_rounds", "Rows learned.", status["rounds"])
        yield GaugeMetricFamily("omdkit_pending", "Tickets with no label yet.", status["pending"])
        yield CounterMetricFamily("omdkit_expired", "Tickets that got no label.", service.expired)
        if service.timeouts:
            about = "Choices that got the default reward."
            yield CounterMetricFamily("omdkit_defaulted", about, service.timeouts.count)
        yield GaugeMetricFamily("omdkit_database_bytes", "In use.", service.folder.bytes_used)
        about = "1 while the loss is much worse than usual."
        yield GaugeMetricFamily("omdkit_worse_of_late", about, status["worse_of_late"])
        for key, (name, about) in _LOSSES.items():
            losses = GaugeMetricFamily(name, about, labels=["metric"])
            for metric, value in status[key].items():
                losses.add_metric([metric], value)
            yield losses
        about = "Of recent rows, in which a column is absent, unseen or far past its range."
        shares = GaugeMetricFamily("omdkit_column_share", about, labels=["column", "finding"])
        for column, findings in status["columns"].items():
            for finding, share in findings.items():
                shares.add_metric([column, finding], share)
        yield shares

    def text(self) -> bytes:
        return generate_latest(self._registry)
