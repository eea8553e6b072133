"""What Prometheus reads. The sessions keep plain counts, which cost a request next to nothing."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from roadsentry.service.sessions import Sessions

BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5, 2.0)


class Metrics:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self.registry = CollectorRegistry()
        self.requests = Histogram(
            "roadsentry_request_seconds",
            "Time to answer a scoring request, by HTTP status.",
            ["status"],
            buckets=BUCKETS,
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def text(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        sessions, champion = self.sessions, self.sessions.champion
        for name, meaning, counts in (
            ("roadsentry_records", "Records scored, by verdict.", sessions.verdicts),
            ("roadsentry_incidents", "Incidents opened, by class.", sessions.incidents),
        ):
            family = CounterMetricFamily(name, meaning, labels=["label"])
            for label in dict.fromkeys([*champion.current.detector.labels, *counts]):
                family.add_metric([label], counts[label])
            yield family
        model = {"model": champion.model, "bundle": champion.current.bundle}
        yield InfoMetricFamily("roadsentry_model", "The detector in service.", model)
        yield CounterMetricFamily(
            "roadsentry_model_changes", "New detectors taken up.", champion.changes
        )
        yield GaugeMetricFamily(
            "roadsentry_model_stale",
            "1 while the alias cannot be followed.",
            bool(champion.problem),
        )
        yield GaugeMetricFamily(
            "roadsentry_sources", "Sources under watch.", len(sessions.by_source)
        )
