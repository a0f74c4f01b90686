"""Dicts as the typed rows that a cluster takes."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from gridtide._files import as_json, is_missing, unwrapped
from gridtide.v1 import rows_pb2, streams_pb2

# A text that begins so is a time, unless its column is known to be of another type.
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
# A double holds every whole number up to this.
LARGEST_EXACT = 2**53
# A number in a column of times is milliseconds from here on. As seconds it would be the year 5138.
LEAST_MILLIS = 100_000_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def flattened(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A row's values. Those of a nested dict have dotted names, as in a file of JSON lines."""
    for name, value in row.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


@cache
def zone_named(name: str) -> tzinfo:
    """A cluster takes a zone's name in any case, and Python only in its own."""
    if name.upper() in ("", "UTC"):
        return UTC
    return ZoneInfo(next((known for known in available_timezones() if known.lower() == name.lower()), name))


class RowEncoder:
    """Gives each value the type of its column in one stream."""

    def __init__(self, settings: streams_pb2.StreamSettings) -> None:
        self._zone = zone_named(settings.timezone)
        self._types = {column.name.lower(): column.type for column in settings.columns}

    def encode(self, row: Mapping[str, Any]) -> rows_pb2.Row:
        if not isinstance(row, Mapping):
            raise TypeError(f"an event is a dict of its columns' values, and not a {type(row).__name__}")
        encoded = rows_pb2.Row()
        for name, given in flattened(row):
            value = unwrapped(given)
            if not is_missing(value):
                kind = self._types.get(name.lower(), rows_pb2.COLUMN_TYPE_UNSPECIFIED)
                self._set(encoded.values[name], as_time(value, kind))
        return encoded

    def _set(self, target: rows_pb2.Value, value: Any) -> None:
        if isinstance(value, bool):
            target.boolean = value
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) <= LARGEST_EXACT):
            target.number = value
        elif isinstance(value, int | Decimal):
            target.number = float(Decimal(value))
            target.exact_number = f"{Decimal(value):f}"
        elif isinstance(value, timedelta):
            target.number = value.total_seconds()
        elif isinstance(value, datetime):
            target.timestamp.FromDatetime(value if value.tzinfo else value.replace(tzinfo=self._zone))
        elif isinstance(value, date):
            target.timestamp.FromDatetime(datetime.combine(value, time(), self._zone))
        elif isinstance(value, list | tuple):
            target.text = json.dumps(as_json(value))
        else:
            target.text = str(value)


def as_time(value: Any, kind: int) -> Any:
    """The time that a text or a number stands for in a column of this type. Any other value stays as it is.

    So does one that should be a time and is none. The cluster then rejects its row, and names the column.
    """
    is_of_times = kind == rows_pb2.COLUMN_TYPE_TIMESTAMP
    try:
        if isinstance(value, str):
            looks_like_time = kind == rows_pb2.COLUMN_TYPE_UNSPECIFIED and ISO_TIME.match(value)
            return datetime.fromisoformat(value) if is_of_times or looks_like_time else value
        if is_of_times and isinstance(value, int | float) and not isinstance(value, bool):
            return EPOCH + timedelta(milliseconds=value if value >= LEAST_MILLIS else value * 1000)
    except (ValueError, OverflowError):
        pass
    return value
