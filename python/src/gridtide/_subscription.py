"""Subscriptions that outlive connections: after a failure they go on from their last cursor."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, Self

import grpc

from gridtide._connection import Attempts, Connection, ResponseStream
from gridtide._decoding import result_in_message
from gridtide._errors import warn
from gridtide._results import Result
from gridtide.v1 import queries_pb2

Start = Literal["now", "start", "current"] | datetime

STARTS = {"now": queries_pb2.START_NOW, "start": queries_pb2.START_OLDEST, "current": queries_pb2.START_CURRENT}


class Progress(Protocol):
    """How far a subscription has come, and the request that would ask for the rest."""

    is_complete: bool

    @property
    def cursor(self) -> str:
        """Where a later subscription would go on, after the results that have been returned."""

    def call(self, connection: Connection) -> tuple[str, ResponseStream[Any]]: ...

    def take(self, answer: Any) -> Sequence[queries_pb2.SubscribeResponse]:
        """Moves the request past an answer, and returns its responses."""

    def is_new(self, result: Result) -> bool:
        """False if an earlier subscription has returned it."""

    def note_returned(self, result: Result) -> None: ...

    def note_all_returned(self) -> None:
        """The results of all answers so far have been returned."""

    def note_end_of_call(self) -> None:
        """The call has ended with no error."""


def set_start(request: queries_pb2.SubscribeRequest | queries_pb2.SubscribeAllRequest, start: Start) -> None:
    if isinstance(start, datetime):
        request.start = queries_pb2.START_OLDEST
        request.from_time.FromDatetime(start)
    elif start in STARTS:
        request.start = STARTS[start]
    else:
        raise ValueError(
            f"start is 'now', 'start', 'current' or a datetime, and not {start!r}; a cursor goes in after="
        )


class OneQuery:
    def __init__(self, request: queries_pb2.SubscribeRequest) -> None:
        self._request = request
        # Empty at the start.
        self.cursor = request.after
        self.is_complete = False

    def call(self, connection: Connection) -> tuple[str, ResponseStream[Any]]:
        return connection.open_stream("Queries/Subscribe", self._request, queries_pb2.SubscribeResponse)

    def take(self, answer: queries_pb2.SubscribeResponse) -> Sequence[queries_pb2.SubscribeResponse]:
        self.is_complete = bool(answer.end) and answer.cursor >= answer.end
        request = self._request
        if not request.after and request.start == queries_pb2.START_NOW:
            self.cursor = answer.cursor
        # A tied query has its name by now.
        request.query = answer.query
        request.text = ""
        request.after = answer.cursor
        request.until = answer.end
        request.until_caught_up = False
        return [answer]

    def is_new(self, result: Result) -> bool:
        return True

    def note_returned(self, result: Result) -> None:
        self.cursor = result.cursor

    def note_all_returned(self) -> None:
        self.cursor = self._request.after

    def note_end_of_call(self) -> None:
        """The last answer has told already whether it was the last."""


class AllQueries:
    """The cluster resumes a prefix only between answers, so the cursor also has each query's last result within an answer."""

    def __init__(self, request: queries_pb2.SubscribeAllRequest, cursor: str | None) -> None:
        stored = json.loads(cursor or "{}")
        self._groups: dict[str, str] = stored.get("groups", {})
        # What has been returned beyond `_groups`, by query: before this subscription, and by it.
        self._returned_before: dict[str, str] = stored.get("queries", {})
        self._returned: dict[str, str] = {}
        request.after.update(self._groups)
        self._request = request
        self.is_complete = False

    @property
    def cursor(self) -> str:
        return json.dumps({"groups": self._groups, "queries": self._returned_before | self._returned}, sort_keys=True)

    def call(self, connection: Connection) -> tuple[str, ResponseStream[Any]]:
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
        return answer.responses

    def is_new(self, result: Result) -> bool:
        last = self._returned_before.get(result.query)
        if last is None:
            return True
        if result.cursor >= last:
            self._returned[result.query] = self._returned_before.pop(result.query)
        return result.cursor > last

    def note_returned(self, result: Result) -> None:
        self._returned[result.query] = result.cursor

    def note_all_returned(self) -> None:
        self._groups = dict(self._request.after)
        self._returned.clear()

    def note_end_of_call(self) -> None:
        self.is_complete = self._request.until_caught_up


class Subscription(Iterator[Result]):
    """Results in order, with no gap and no repeat, through any failure of a coordinator.

    It has begun when it is returned. Leaving its `with` block ends it, and so does `close`, which any thread may call.
    """

    def __init__(self, connection: Connection, progress: Progress) -> None:
        self._connection = connection
        self._progress = progress
        self._call: tuple[str, ResponseStream[Any]] | None = None
        self._is_closed = False
        # Each query's columns, from its latest baseline.
        self._columns: dict[str, Sequence[str]] = {}
        self._unread: deque[Result] = deque()
        self._receive()

    @property
    def cursor(self) -> str:
        """Given as `after`, it has a later subscription go on after the results that this one has returned."""
        return self._progress.cursor

    def __next__(self) -> Result:
        while self._is_closed or not self._unread:
            if self._progress.is_complete or self._is_closed:
                self.close()
                raise StopIteration
            self._receive()
        result = self._unread.popleft()
        self._progress.note_returned(result)
        if not self._unread:
            self._progress.note_all_returned()
        return result

    def _receive(self) -> None:
        answer = self._next_answer()
        if answer is None:
            return
        gaps = []
        for response in self._progress.take(answer):
            if response.HasField("baseline"):
                self._columns[response.query] = list(response.baseline.variables)
            columns = self._columns.get(response.query, [])
            results = (result_in_message(response.query, result, columns) for result in response.results)
            self._unread.extend(filter(self._progress.is_new, results))
            if response.gap:
                gaps.append(f"results of query {response.query} are missing: {response.gap}")
        if not self._unread:
            self._progress.note_all_returned()
        warn(gaps)

    def _next_answer(self) -> Any:
        """None if the call has ended in order, or has been closed."""
        attempts = Attempts(self._connection)
        while not self._is_closed:
            server, answers = self._call = self._call or self._progress.call(self._connection)
            try:
                return next(answers)
            except StopIteration:
                self._call = None
                self._progress.note_end_of_call()
                break
            except grpc.RpcError as error:
                self._call = None
                if not self._is_closed:
                    attempts.wait_after(error, server)
            except BaseException:
                # After Ctrl-C gRPC cannot go on with the call, so the next one begins where it was.
                self._call = None
                answers.cancel()
                raise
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
    start = start or ("now" if after is None else "start")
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
        until_caught_up=until_caught_up,
        include_empty=include_empty,
    )
    set_start(of_prefix, start)
    return Subscription(connection, AllQueries(of_prefix, after))
