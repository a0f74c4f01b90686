"""Publishing exactly once.

Each batch names its producer and says how many events came before it, so one that is sent again counts once. Dicts go
straight to the cluster. Frames and files go through `gridtide send`, which reads them far faster, and as `run` does.
"""

import hashlib
import itertools
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from gridtide._binary import flag, warn_of_notes
from gridtide._connection import Connection
from gridtide._errors import Error, warn
from gridtide._files import Data, Rows, as_file
from gridtide._rows import RowEncoder
from gridtide.v1 import rows_pb2, streams_pb2

BATCH_ROWS = 2000
BATCH_BYTES = 2 << 20
# A generator's rows go at once if their batch has taken this long to gather.
BATCH_SECONDS = 0.1
SHOWN_PROBLEMS = 20
# What the names of producers begin with if they are of no source.
NO_SOURCE = "gridtide:python"
OTHER_INPUT = "producer {} has sent other events before. To continue, give the same ones; for new ones, use a new name"


@dataclass(frozen=True)
class Published:
    """What one call of `publish` has done."""

    # How many events it sent or could not read. Those that a named producer had sent before do not count.
    events: int
    # How many of the producer's events the stream rejected meanwhile. One that waits for its turn may be rejected later.
    rejected: int


@dataclass
class Producer:
    name: str
    # How many events it has published.
    offset: int = 0
    # For a named producer, a hash of all those events. It is their bookmark, by which a later call knows them again.
    checksum: hashlib.blake2b | None = None

    def add_to_checksum(self, rows: Iterable[rows_pb2.Row]) -> bytes:
        """Returns the bookmark after these rows."""
        if self.checksum is None:
            return b""
        for row in rows:
            self.checksum.update(row.SerializeToString(deterministic=True) + b"\n")
        return self.checksum.digest()


@dataclass
class Tally:
    events: int = 0
    rejected: int = 0
    problems: list[str] = field(default_factory=list)

    def count(self, rows: int, answer: streams_pb2.PublishResponse) -> None:
        """Counts a batch of `rows`. A problem names its row by its place among all that the call has sent."""
        for problem in answer.row_problems:
            index, cause = problem.removeprefix("rows[").split("]", 1)
            self.problems.append(f"event {self.events + int(index)}{cause}")
        for rejection in answer.rejections:
            if rejection.reason != streams_pb2.REJECT_REASON_UNREADABLE:
                reason = streams_pb2.RejectReason.Name(rejection.reason).removeprefix("REJECT_REASON_").lower()
                self.problems.append(f"the event at {rejection.time.ToJsonString()}: {reason}")
        del self.problems[SHOWN_PROBLEMS:]
        self.events += rows
        self.rejected += len(answer.rejections)


def new_producer(source: str | None) -> Producer:
    """A stream counts a producer as the source whose name comes before its `/`."""
    return Producer(f"{source or NO_SOURCE}/{uuid.uuid4().hex}")


def batches_of(rows: Iterable[rows_pb2.Row]) -> Iterator[tuple[list[rows_pb2.Row], bool]]:
    """Cuts rows into at least one batch, and says of each whether it is the last. If `rows` fails, those before still go."""
    batch: list[rows_pb2.Row] = []
    size = 0
    began = time.monotonic()
    try:
        for row in rows:
            batch.append(row)
            size += row.ByteSize()
            if len(batch) == BATCH_ROWS or size >= BATCH_BYTES or time.monotonic() - began >= BATCH_SECONDS:
                yield batch, False
                batch = []
                size = 0
                began = time.monotonic()
    except (Exception, KeyboardInterrupt):
        yield batch, False
        raise
    yield batch, True


def rejected_in(producer: streams_pb2.Producer) -> int:
    counts = producer.rejected
    return counts.unreadable + counts.late + counts.jump + counts.future


class Publisher:
    """Publishes through one connection. Threads may share it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # A stream remembers only so many producers, so calls use the same again. The keys are streams with their sources.
        self._idle: dict[tuple[str, str | None], Producer] = {}
        self._lock = threading.Lock()

    def _progress(self, stream: str, producer: str) -> streams_pb2.Producer:
        request = streams_pb2.GetProducerRequest(stream=stream, producer=producer)
        try:
            return self._connection.call("Streams/GetProducer", request, streams_pb2.Producer)
        except Error as error:
            if error.code != "NOT_FOUND":
                raise
            return streams_pb2.Producer()

    def publish_rows(
        self, stream: streams_pb2.Stream, rows: Rows, source: str | None, name: str | None, end: bool
    ) -> Published:
        encoded: Iterator[rows_pb2.Row] = map(RowEncoder(stream.settings).encode, rows)
        if name is not None:
            producer = self._resume(stream.name, name, encoded)
        else:
            with self._lock:
                producer = self._idle.pop((stream.name, source), new_producer(source))

        tally = Tally()
        for batch, is_last in batches_of(encoded):
            ends = is_last and end
            if not batch and not ends:
                continue
            request = streams_pb2.PublishRequest(
                stream=stream.name, rows=batch, bookmark=producer.add_to_checksum(batch)
            )
            if ends:
                request.boundary = streams_pb2.BOUNDARY_END_OF_INPUT
            try:
                answer = self._send(request, producer)
            except Error as error:
                # The stream has forgotten the producer, or has been made anew. It took nothing of this batch.
                if error.code != "ABORTED" or name is not None:
                    raise
                producer = new_producer(source)
                answer = self._send(request, producer)
            tally.count(len(batch), answer)

        # After a failure the producer is not kept, since the stream may or may not have its last batch.
        if name is None:
            with self._lock:
                self._idle[stream.name, source] = producer
        if tally.rejected:
            warn(["\n".join([f"stream {stream.name} rejected {tally.rejected} events", *tally.problems])])
        return Published(tally.events, tally.rejected)

    def _resume(self, stream: str, name: str, rows: Iterator[rows_pb2.Row]) -> Producer:
        """Takes from `rows` those that a named producer has sent before."""
        known = self._progress(stream, name)
        producer = Producer(name, known.offset, hashlib.blake2b(digest_size=16))
        bookmark = producer.add_to_checksum(itertools.islice(rows, known.offset))
        if known.offset > 0 and bookmark != known.bookmark:
            raise Error(OTHER_INPUT.format(name), "FAILED_PRECONDITION")
        return producer

    def _send(self, request: streams_pb2.PublishRequest, producer: Producer) -> streams_pb2.PublishResponse:
        request.producer = producer.name
        request.offset = producer.offset
        answer = self._connection.call("Streams/Publish", request, streams_pb2.PublishResponse, waits_for_room=True)
        producer.offset += len(request.rows)
        return answer

    def publish_file(
        self, stream: str, data: Data, source: str | None, name: str | None, flags: list[str]
    ) -> Published:
        producer = name or new_producer(source).name
        before = self._progress(stream, producer)
        with TemporaryDirectory(prefix="gridtide-") as folder:
            file = as_file(data, Path(folder) / "events")
            notes = self._connection.command(
                ["send", *flag("stream", f"{stream}={file}"), *flag("producer", producer), *flags]
            )
        warn_of_notes([note for note in notes if not is_routine(note)])
        after = self._progress(stream, producer)
        unreadable = after.rejected.unreadable - before.rejected.unreadable
        return Published(after.offset - before.offset + unreadable, rejected_in(after) - rejected_in(before))


def is_routine(note: str) -> bool:
    """Whether a line from `gridtide send` tells of what its caller has asked for."""
    return ": continuing after the " in note or " are held back " in note or note.startswith("waiting: ")
