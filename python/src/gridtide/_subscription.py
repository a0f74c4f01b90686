"""Subscriptions that outlive connections: after a failure they go on from their last cursor."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, Protocol, Self

import grpc

from gridtide._connection import Answers, Attempts, Connection
from gridtide._decoding import result_in_message
from gridtide._errors import warn
from gridtide._results import Result
from gridtide.v1 import queries_pb2

Start = Literal["now", "start", "current"] | datetime

STARTS = {"now": queries_pb2.START_NOW, "start": queries_pb2.START_OLDEST, "current": queries_pb2.START_CURRENT}


class Course(Protocol):
    """What is still wanted of a subscription, as the request that would ask for it."""

    # Where a later subscription would go on, after all answers so far.
    cursor: str
    is_complete: bool
    # A result's own cursor can be gone on from too.
    has_plain_cursors: bool

    def begin(self, connection: Connection) -> tuple[str, Answers[Any]]: ...

    def take(self, answer: Any) -> Sequence[queries_pb2.SubscribeResponse]:
        """Moves past an answer, and returns its responses."""

    def take_end(self) -> None:
        """Takes word that the call has ended with no error."""


def set_start(request: queries_pb2.SubscribeRequest | queries_pb2.SubscribeAllRequest, start: Start) -> None:
    if isinstance(start, datetime):
        request.start = queries_pb2.START_OLDEST
        request.from_time.FromDatetime(start if start.tzinfo else start.replace(tzinfo=UTC))
    elif start in STARTS:
        request.start = STARTS[start]
    else:
        raise ValueError(
            f"start is 'now', 'start', 'current' or a datetime, and not {start!r}; a cursor goes in after="
        )


class OneQuery:
    has_plain_cursors = True

    def __init__(self, request: queries_pb2.SubscribeRequest) -> None:
        self._request = request
        self.cursor = request.after
        self.is_complete = False

    def begin(self, connection: Connection) -> tuple[str, Answers[Any]]:
        return connection.open_stream("Queries/Subscribe", self._request, queries_pb2.SubscribeResponse)

    def take(self, answer: queries_pb2.SubscribeResponse) -> Sequence[queries_pb2.SubscribeResponse]:
        self.is_complete = bool(answer.end) and answer.cursor >= answer.end
        self.cursor = answer.cursor
        request = self._request
        # A tied query has its name by now.
        request.query = answer.query
        request.text = ""
        request.after = answer.cursor
        request.until = answer.end
        request.until_caught_up = False
        return [answer]

    def take_end(self) -> None:
        """The last answer has told already whether it was the last."""


class AllQueries:
    has_plain_cursors = False

    def __init__(self, request: queries_pb2.SubscribeAllRequest) -> None:
        self._request = request
        self.cursor = json.dumps(dict(request.after), sort_keys=True)
        self.is_complete = False

    def begin(self, connection: Connection) -> tuple[str, Answers[Any]]:
        return connection.open_stream("Queries/SubscribeAll", self._request, queries_pb2.SubscribeAllResponse)

    def take(self, answer: queries_pb2.SubscribeAllResponse) -> Sequence[queries_pb2.SubscribeResponse]:
        after = self._request.after
        for group, cursor in answer.cursors.items():
            if cursor:
                after[group] = cursor
            else:
                after.pop(group, None)
        # Whatever has no cursor by now is new.
        self._request.start = queries_pb2.START_OLDEST
        self.cursor = json.dumps(dict(after), sort_keys=True)
        return answer.responses

    def take_end(self) -> None:
        self.is_complete = self._request.until_caught_up


class Subscription(Iterator[Result]):
    """Results in order, with no gap and no repeat, through any failure of a coordinator.

    It has begun when it is returned. Leaving its `with` block ends it, and so does `close`, which any thread may call.
    """

    def __init__(self, connection: Connection, course: Course) -> None:
        self._connection = connection
        self._course = course
        self._call: tuple[str, Answers[Any]] | None = None
        self._is_closed = False
        # Each query's columns, from its latest baseline.
        self._columns: dict[str, Sequence[str]] = {}
        self._unread: deque[Result] = deque()
        self._cursor = course.cursor
        self._receive()

    @property
    def cursor(self) -> str:
        """Given as `after`, it has a later subscription go on after the results that this one has returned.

        For a prefix, some of the latest may then come again.
        """
        return self._cursor if self._unread else self._course.cursor

    def __next__(self) -> Result:
        while not self._unread:
            if self._course.is_complete or self._is_closed:
                self.close()
                raise StopIteration
            self._cursor = self._course.cursor
            self._receive()
        result = self._unread.popleft()
        if self._course.has_plain_cursors:
            self._cursor = result.cursor
        return result

    def _receive(self) -> None:
        answer = self._next_answer()
        if answer is None:
            return
        for response in self._course.take(answer):
            if response.HasField("baseline"):
                self._columns[response.query] = list(response.baseline.variables)
            columns = self._columns.get(response.query, [])
            self._unread.extend(result_in_message(response.query, result, columns) for result in response.results)
            if response.gap:
                warn([f"results of query {response.query} are missing: {response.gap}"])

    def _next_answer(self) -> Any:
        """None if the call has ended in order, or has been closed."""
        attempts = Attempts(self._connection)
        while not self._is_closed:
            server, answers = self._call = self._call or self._course.begin(self._connection)
            try:
                return next(answers)
            except StopIteration:
                self._call = None
                self._course.take_end()
                break
            except grpc.RpcError as error:
                self._call = None
                if not self._is_closed:
                    attempts.wait_after(error, server)
        return None

    def close(self) -> None:
        self._is_closed = True
        if call := self._call:
            call[1].cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def subscribe(
    connection: Connection,
    name: str,
    text: str,
    start: Start | None,
    after: str | None,
    until_caught_up: bool,
    include_empty: bool,
) -> Subscription:
    """`name` is a query's, or a prefix with `*` after it."""
    start = start or ("start" if after else "now")
    if not name.endswith("*"):
        request = queries_pb2.SubscribeRequest(
            query=name, text=text, after=after, until_caught_up=until_caught_up, include_empty=include_empty
        )
        set_start(request, start)
        return Subscription(connection, OneQuery(request))
    if text:
        raise ValueError("a subscription to a prefix brings no query of its own")
    if after and not after.startswith("{"):
        raise ValueError("after= takes the cursor of a subscription to a prefix, and not that of one result")
    of_prefix = queries_pb2.SubscribeAllRequest(
        prefix=name.removesuffix("*"),
        after=json.loads(after or "{}"),
        until_caught_up=until_caught_up,
        include_empty=include_empty,
    )
    set_start(of_prefix, start)
    return Subscription(connection, AllQueries(of_prefix))
