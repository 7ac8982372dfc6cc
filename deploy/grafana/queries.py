"""PromQL over the catalogue. A metric's scope decides how its pods' values may be combined."""

from streamclf.monitoring.catalogue import MODEL_OFFSET, Metric

FLEET = 'namespace="$namespace", job="$name"'


def series(metric: Metric, *matchers: str, suffix: str = "") -> str:
    return f"{metric.name}{suffix}{{{', '.join((FLEET, *matchers))}}}"


def newest(metric: Metric, *matchers: str) -> str:
    """Read a fleet gauge from the pod that has learned the most, so that a pod that lags does not show."""
    assert metric.scope == "fleet"
    leader = f"topk(1, {series(MODEL_OFFSET)})"
    return f"max{_by(*metric.labels)}({series(metric, *matchers)} and on (instance) {leader})"


def discovered(metric: Metric) -> str:
    """Read a discovery gauge from any pod, since the one that has learned most may lack the newest run."""
    assert metric.scope == "fleet"
    return f"max({series(metric)})"


def total(metric: Metric, *by: str) -> str:
    assert metric.scope == "pod"
    return f"sum{_by(*by)}({series(metric)})"


def rate(metric: Metric, *matchers: str, by: str | None = None, suffix: str = "") -> str:
    return f"sum{_by(by)}(rate({series(metric, *matchers, suffix=suffix)}[$__rate_interval]))"


def increase(metric: Metric, *matchers: str, by: str | None = None) -> str:
    """Sum a counter's increase over the dashboard's time range."""
    return f"round(sum{_by(by)}(increase({series(metric, *matchers)}[$__range])))"


def quantile(share: float, metric: Metric) -> str:
    """Estimate a histogram's quantile. The comparison drops the NaN that an idle fleet gives."""
    return f"histogram_quantile({share}, {rate(metric, by='le', suffix='_bucket')}) >= 0"


def _by(*labels: str | None) -> str:
    return f" by ({', '.join(map(str, labels))}) " if any(labels) else ""
