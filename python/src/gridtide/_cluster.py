"""A client for a cluster."""

import itertools
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self, TypeVar

from gridtide._binary import Duration, column_flags, flag
from gridtide._connection import Connection, Credentials
from gridtide._descriptions import Query, Stream, Table, User
from gridtide._errors import Error, warn
from gridtide._files import Data, FilePath, as_table_file, is_frame, is_one_row
from gridtide._publishing import Published, Publisher
from gridtide._results import Result, Results
from gridtide._rows import flattened
from gridtide._subscription import Start, Subscription, subscribe
from gridtide.v1 import queries_pb2, streams_pb2, tables_pb2, users_pb2

T = TypeVar("T")
Page = TypeVar("Page", queries_pb2.ListQueriesResponse, users_pb2.ListUsersResponse)

DEFAULT_SERVER = "127.0.0.1:7420"
# A call changes at most 10,000 queries or users, and has at most 16 MiB.
NAMES_PER_CALL = 10_000
QUERIES_PER_CALL = 2000


def connect(
    servers: str | Sequence[str] | None = None,
    *,
    ca: FilePath | None = None,
    token: str | None = None,
    retry_for: float = 60,
) -> "Cluster":
    """Connects to a cluster. Any coordinator's `HOST:PORT` is enough.

    `ca` is the path of the cluster's `ca.pem`. It or a `token` turns TLS on. What is left out is taken from the variables
    `GRIDTIDE_SERVER`, `GRIDTIDE_CA`, and `GRIDTIDE_TOKEN_FILE` or `GRIDTIDE_TOKEN`. A call goes on trying for `retry_for`
    seconds while the cluster is unavailable.
    """
    servers = servers or os.getenv("GRIDTIDE_SERVER") or DEFAULT_SERVER
    if isinstance(servers, str):
        servers = servers.split(",")
    addresses = [server.strip().removeprefix("http://").removeprefix("https://").rstrip("/") for server in servers]
    ca = ca or os.getenv("GRIDTIDE_CA")
    if token is None:
        token_file = os.getenv("GRIDTIDE_TOKEN_FILE")
        token = Path(token_file).read_text(encoding="utf-8-sig") if token_file else os.getenv("GRIDTIDE_TOKEN")
    credentials = Credentials(Path(ca).resolve() if ca else None, token.strip() if token else None)
    connection = Connection(addresses, credentials, retry_for)
    try:
        connection.discover()
    except Error:
        connection.close()
        raise
    return Cluster(connection)


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


class Cluster:
    """A connection to a cluster, which `connect` makes. Threads may share it. A call that fails raises `Error`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._call = connection.call
        self._publisher = Publisher(connection)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Queries

    def register(self, name: str, text: str, *, start: Literal["now", "start"] | datetime = "now") -> None:
        """Registers a query. With `start`, it also gives the results of the events that its streams have kept."""
        self.register_all({name: text}, start=start)

    def register_all(self, queries: Mapping[str, str], *, start: Literal["now", "start"] | datetime = "now") -> None:
        """Registers queries by their names, 2,000 at a time. Each such part is registered whole or not at all."""
        for part in chunks(queries.items(), QUERIES_PER_CALL):
            definitions = [queries_pb2.QueryDefinition(name=name, text=text) for name, text in part]
            request = queries_pb2.RegisterRequest(queries=definitions)
            if isinstance(start, datetime):
                request.from_time.FromDatetime(start)
            elif start == "start":
                request.start = queries_pb2.START_OLDEST
            elif start != "now":
                raise ValueError(f"start is 'now', 'start' or a datetime, and not {start!r}")
            warn(self._call("Queries/Register", request, queries_pb2.RegisterResponse).warnings)

    def replace(self, name: str, text: str) -> None:
        """Gives a query a new text over the same streams. Its subscriptions go on."""
        request = queries_pb2.ReplaceRequest(queries=[queries_pb2.QueryDefinition(name=name, text=text)])
        warn(self._call("Queries/Replace", request, queries_pb2.ReplaceResponse).warnings)

    def pause(self, *names: str) -> None:
        """Pauses queries. Here, in `resume` and in `remove`, `PREFIX*` stands for all whose names begin so."""
        for part in self._in_parts(names):
            self._call("Queries/Pause", queries_pb2.PauseRequest(names=part), queries_pb2.PauseResponse)

    def resume(self, *names: str) -> None:
        for part in self._in_parts(names):
            warn(
                self._call("Queries/Resume", queries_pb2.ResumeRequest(names=part), queries_pb2.ResumeResponse).warnings
            )

    def remove(self, *names: str) -> None:
        for part in self._in_parts(names):
            self._call("Queries/Remove", queries_pb2.RemoveRequest(names=part), queries_pb2.RemoveResponse)

    def _in_parts(self, names: Iterable[str]) -> Iterator[list[str]]:
        def spelled_out(name: str) -> Iterable[str]:
            return (query.name for query in self.queries(name[:-1])) if name.endswith("*") else [name]

        return chunks(itertools.chain.from_iterable(map(spelled_out, names)), NAMES_PER_CALL)

    def query(self, name: str) -> Query:
        return Query.of(self._call("Queries/GetQuery", queries_pb2.GetQueryRequest(name=name), queries_pb2.Query))

    def queries(self, prefix: str = "") -> Iterator[Query]:
        """The queries whose names begin with `prefix`, in order of name. There may be millions, so they come a page at a time."""
        request = queries_pb2.ListQueriesRequest(prefix=prefix.removesuffix("*"))
        for page in self._pages("Queries/ListQueries", request, queries_pb2.ListQueriesResponse):
            yield from map(Query.of, page.queries)

    def _pages(
        self, method: str, request: queries_pb2.ListQueriesRequest | users_pb2.ListUsersRequest, page_type: type[Page]
    ) -> Iterator[Page]:
        while True:
            page = self._call(method, request, page_type)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def explain(self, name: str) -> str:
        return self._call("Queries/Explain", queries_pb2.ExplainRequest(name=name), queries_pb2.ExplainResponse).plan

    # Results

    def subscribe(
        self,
        name: str = "",
        *,
        query: str = "",
        start: Start | None = None,
        after: str | None = None,
        until_caught_up: bool = False,
        include_empty: bool = False,
    ) -> Subscription:
        """Follows the results of a query, or with `PREFIX*` of all whose names begin so, now or later.

        `start` is `now`, `start` or a time. For one query, `now` begins with its current result. For a prefix, `current` does that.
        `after` is the `cursor` of an earlier subscription. `query` is a text that is registered only while it is followed.
        `until_caught_up` ends after the results of all that has been published by now.
        """
        return subscribe(self._connection, name, query, start, after, until_caught_up, include_empty)

    def results(self, name: str, *, start: Start = "start") -> Results:
        """The results of a query, or of all with a `PREFIX*`, up to now."""
        with self.subscribe(name, start=start, until_caught_up=True) as subscription:
            return Results(subscription)

    def result(self, name: str) -> Result:
        """A query's current result, after all that has been published."""
        query = self.query(name)
        if query.state in ("paused", "failed"):
            raise Error(query.failure or f"query {name} is paused, and so has no current result", "FAILED_PRECONDITION")
        with self.subscribe(name, start="now", until_caught_up=True, include_empty=True) as subscription:
            results = list(subscription)
            return results[-1] if results else Result(name, subscription.cursor, None, [])

    # Streams

    def publish(
        self,
        stream: str,
        events: Data,
        *,
        time_column: str | None = None,
        source: str | None = None,
        producer: str | None = None,
        end: bool = False,
    ) -> Published:
        """Publishes a data frame, dicts or a file, and returns once all is durable. Each event counts once through any failure.

        `source` is one of the stream's `sources`, and `end` marks the end of its input, or of the stream's. With a `producer`,
        a call that is made again with the same events, also by another process, goes on where the last one stopped.
        Events that are rejected give a `GridtideWarning`.
        """
        known = self._stream_if_any(stream)
        if source is not None and source not in known.settings.sources.names:
            raise Error(f"stream {stream} has no source {source!r}; create it with sources=[…]", "NOT_FOUND")
        known_time = known.settings.time_column
        if time_column is not None and known_time and time_column.lower() != known_time.lower():
            raise Error(f"stream {stream} is timed by {known_time}, and not by {time_column}", "FAILED_PRECONDITION")
        name = f"{source}/{producer}" if source and producer else producer
        given: Any = [events] if is_one_row(events) else events
        if isinstance(given, str | os.PathLike | Mapping) or is_frame(given):
            return self._publish_file(stream, given, time_column, source, name, end)

        rows = iter(given)
        first = list(itertools.islice(rows, 1))
        rows = itertools.chain(first, rows)
        # The command tells trips from other rows, and finds the types of a new stream's columns as it does for a file.
        # A named producer must take the same way each time.
        if first and isinstance(given, Sequence) and (name is not None or not known.settings.has_own_columns):
            return self._publish_file(stream, rows, time_column, source, name, end)
        if first and time_column is not None and not known_time:
            if time_column.lower() not in (column.lower() for column, _ in flattened(first[0])):
                raise Error(f"the first event has no column {time_column}", "INVALID_ARGUMENT")
            settings = streams_pb2.StreamSettings(time_column=time_column)
            update = streams_pb2.UpdateStreamRequest(name=stream, settings=settings)
            known = self._call("Streams/UpdateStream", update, streams_pb2.Stream)
        return self._publisher.publish_rows(known, rows, source, name, end)

    def _publish_file(
        self, stream: str, data: Data, time_column: str | None, source: str | None, name: str | None, end: bool
    ) -> Published:
        flags = column_flags(time_column, None) + (["--end"] if end else [])
        return self._publisher.publish_file(stream, data, source, name, flags)

    def _stream_if_any(self, name: str) -> streams_pb2.Stream:
        try:
            return self._call("Streams/GetStream", streams_pb2.GetStreamRequest(name=name), streams_pb2.Stream)
        except Error as error:
            if error.code != "NOT_FOUND":
                raise
            return streams_pb2.Stream(name=name)

    def create_stream(
        self,
        name: str,
        *,
        time_column: str | None = None,
        columns: Mapping[str, str] | None = None,
        time: Literal["data", "arrival"] | None = None,
        timezone: str | None = None,
        lateness: Duration | None = None,
        sources: Sequence[str] | None = None,
        idle_timeout: Duration | None = None,
        retain_for: Duration | None = None,
        grid: str | None = None,
    ) -> Stream:
        """Makes a stream with the settings of `gridtide stream create`. One that is only published to gets the defaults."""
        settings = {
            "time": time,
            "timezone": timezone,
            "lateness": lateness,
            "sources": sources if sources is None or isinstance(sources, str) else ",".join(sources),
            "idle-timeout": idle_timeout,
            "retain-for": retain_for,
            "grid": grid,
        }
        flags = [argument for setting, value in settings.items() for argument in flag(setting, value)]
        warn(self._connection.command(["stream", "create", *flags, *column_flags(time_column, columns)], [name]))
        return self.stream(name)

    def stream(self, name: str) -> Stream:
        return Stream.of(self._call("Streams/GetStream", streams_pb2.GetStreamRequest(name=name), streams_pb2.Stream))

    def streams(self) -> list[Stream]:
        listed = self._call("Streams/ListStreams", streams_pb2.ListStreamsRequest(), streams_pb2.ListStreamsResponse)
        return [Stream.of(stream) for stream in listed.streams]

    def reset_stream(self, name: str) -> None:
        """Empties the windows and frees the clock. The queries stay."""
        self._call("Streams/ResetStream", streams_pb2.ResetStreamRequest(name=name), streams_pb2.Stream)

    def remove_stream(self, name: str) -> None:
        self._call("Streams/RemoveStream", streams_pb2.RemoveStreamRequest(name=name), streams_pb2.RemoveStreamResponse)

    # Tables

    def put_table(self, name: str, data: Data) -> Table:
        """Makes or replaces a static table, from a data frame, dicts, GeoJSON as a dict, or a file."""
        with TemporaryDirectory(prefix="gridtide-") as folder:
            request = tables_pb2.PutTableRequest(
                name=name, file=as_table_file(data, Path(folder) / "table").read_bytes()
            )
        answer = self._call("Tables/PutTable", request, tables_pb2.PutTableResponse)
        warn(answer.warnings)
        return Table.of(answer.table)

    def tables(self) -> list[Table]:
        listed = self._call("Tables/ListTables", tables_pb2.ListTablesRequest(), tables_pb2.ListTablesResponse)
        return [Table.of(table) for table in listed.tables]

    def remove_table(self, name: str) -> None:
        self._call("Tables/RemoveTable", tables_pb2.RemoveTableRequest(name=name), tables_pb2.RemoveTableResponse)

    # Users

    def add_user(self, name: str, *, max_queries: int | None = None, streams: Sequence[str] | None = None) -> str:
        """Adds a user, and returns the token. The user may read the streams whose names begin with one of `streams`, or all."""
        return self.add_users([name], max_queries=max_queries, streams=streams)[name]

    def add_users(
        self, names: Iterable[str], *, max_queries: int | None = None, streams: Sequence[str] | None = None
    ) -> dict[str, str]:
        """As `add_user`, for many. Returns the tokens by name."""
        grant = (
            None if streams is None else users_pb2.Grant(prefixes=[streams] if isinstance(streams, str) else streams)
        )
        tokens: dict[str, str] = {}
        for part in chunks([names] if isinstance(names, str) else names, NAMES_PER_CALL):
            users = [users_pb2.User(name=name, max_queries=max_queries, streams=grant) for name in part]
            request = users_pb2.AddUsersRequest(users=users, request_id=random.SystemRandom().getrandbits(64))
            tokens.update(
                zip(part, self._call("Users/AddUsers", request, users_pb2.AddUsersResponse).tokens, strict=True)
            )
        return tokens

    def users(self, prefix: str = "") -> Iterator[User]:
        request = users_pb2.ListUsersRequest(prefix=prefix)
        for page in self._pages("Users/ListUsers", request, users_pb2.ListUsersResponse):
            yield from map(User.of, page.users)

    def remove_users(self, *names: str) -> None:
        """Also removes their queries and observers."""
        for part in chunks(names, NAMES_PER_CALL):
            self._call("Users/RemoveUsers", users_pb2.RemoveUsersRequest(names=part), users_pb2.RemoveUsersResponse)
