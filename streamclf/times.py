"""Moments as users write and read them, and as Kafka's timestamps."""

from datetime import UTC, datetime

from streamclf.errors import BadInput


def parse_time(text: str, flag: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(f"{flag} {text} is not a date such as 2026-03-31 or 2026-03-31T12:00:00Z") from None


def epoch_ms(moment: datetime) -> int:
    """A moment that names no zone is in UTC."""
    return int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)


def iso_time(timestamp_ms: int) -> str:
    """
    >>> iso_time(86_400_000)
    '1970-01-02T00:00:00Z'
    """
    return datetime.fromtimestamp(timestamp_ms / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
