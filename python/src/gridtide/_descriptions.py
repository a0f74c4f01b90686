"""What a cluster says of its queries, streams, tables and users."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from gridtide._decoding import time_of
from gridtide.v1 import queries_pb2, rows_pb2, streams_pb2, tables_pb2, users_pb2


def types_of(columns: Iterable[rows_pb2.Column]) -> dict[str, str | None]:
    """Each column's type: `number`, `text`, `boolean` or `timestamp`, or None while it has had only NULLs."""
    return {
        column.name: rows_pb2.ColumnType.Name(column.type).removeprefix("COLUMN_TYPE_").lower() if column.type else None
        for column in columns
    }


@dataclass(frozen=True)
class Query:
    name: str
    text: str
    streams: list[str]
    # `starting`, `running`, `paused` or `failed`.
    state: str
    failure: str | None
    # How many events it has still to process.
    lag: int

    @classmethod
    def of(cls, query: queries_pb2.Query) -> Self:
        state = queries_pb2.QueryState.Name(query.state).removeprefix("QUERY_STATE_").lower()
        return cls(query.name, query.text, list(query.streams), state, query.failure or None, query.lag)


@dataclass(frozen=True)
class Stream:
    name: str
    columns: dict[str, str | None]
    time_column: str | None
    # The time of its latest event.
    clock: datetime | None
    accepted: int
    # How many events are neither accepted nor rejected yet.
    held: int
    # By reason: `unreadable`, `late`, `jump` and `future`.
    rejected: dict[str, int]
    sources: list[str]
    # The source for which the events of the others are held.
    waits_for: str | None

    @classmethod
    def of(cls, stream: streams_pb2.Stream) -> Self:
        counts = stream.rejected
        return cls(
            name=stream.name,
            columns=types_of(stream.settings.columns),
            time_column=stream.settings.time_column or None,
            clock=time_of(stream.clock) if stream.HasField("clock") else None,
            accepted=stream.accepted,
            held=stream.held,
            rejected={
                "unreadable": counts.unreadable,
                "late": counts.late,
                "jump": counts.jump,
                "future": counts.future,
            },
            sources=list(stream.settings.sources.names),
            waits_for=stream.waits_for or None,
        )


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    # Without `geometry`.
    columns: dict[str, str | None]
    has_shapes: bool

    @classmethod
    def of(cls, table: tables_pb2.Table) -> Self:
        return cls(table.name, table.rows, types_of(table.columns), table.has_shapes)


@dataclass(frozen=True)
class User:
    name: str
    queries: int
    max_queries: int
    # What the names of the streams begin with that the user may read.
    streams: list[str]

    @classmethod
    def of(cls, user: users_pb2.User) -> Self:
        return cls(user.name, user.queries, user.max_queries, list(user.streams.prefixes))
