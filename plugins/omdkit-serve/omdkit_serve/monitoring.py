"""The figures of /status and /metrics."""

import time
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from omdkit_serve.served import RECENT_ROWS
from omdkit_serve.service import Service

_BUCKETS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0


def status_of(service: Service) -> dict[str, Any]:
    served = service.served
    status = {
        "rounds": served.model.rounds,
        "pending": service.pending,
        "metrics": served.metrics(),
    }
    return status | {"task": served.task, "classes": served.model.classes}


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
        yield GaugeMetricFamily("omdkit_database_bytes", "In use.", service.folder.bytes_used)
        about = f"Over the last {RECENT_ROWS} labels, as their rows were scored on arrival."
        recent = GaugeMetricFamily("omdkit_recent_loss", about, labels=["metric"])
        for name, value in status["metrics"].items():
            recent.add_metric([name], value)
        yield recent

    def text(self) -> bytes:
        return generate_latest(self._registry)
