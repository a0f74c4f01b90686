#!/usr/bin/env python3
"""Registers a query, publishes trips exactly once, and follows results from a saved cursor. Run `generate` first."""

import argparse
import csv
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import grpc
from google.protobuf.json_format import MessageToDict
from google.protobuf.timestamp_pb2 import Timestamp
from gridtide.v1 import queries_pb2, queries_pb2_grpc, streams_pb2, streams_pb2_grpc

T = TypeVar("T")

BATCH_TRIPS = 1000
CALL_SECONDS = 30
WORTH_REPEATING = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
}
CHANNEL_OPTIONS = [
    # One result of a graph query may be larger than the default of 4 MiB.
    ("grpc.max_receive_message_length", -1),
    # Without pings, a subscription to a machine that has lost power would wait for ever.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]


class Cluster:
    """Calls one coordinator, and turns to the next when it fails."""

    def __init__(self, servers: list[str], ca: bytes | None, token: str | None, retry_for: float) -> None:
        self.servers = itertools.cycle(servers)
        self.ca = ca
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self.retry_for = retry_for
        self.failing_since: float | None = None
        self.channel = self.connect()

    def connect(self) -> grpc.Channel:
        if self.ca is None:
            return grpc.insecure_channel(next(self.servers), CHANNEL_OPTIONS)
        return grpc.secure_channel(next(self.servers), grpc.ssl_channel_credentials(self.ca), CHANNEL_OPTIONS)

    def persist(self, attempt: Callable[[], T]) -> T:
        """Repeats `attempt`, which must be harmless to repeat, until it succeeds or has failed for too long."""
        self.failing_since = None
        while True:
            try:
                return attempt()
            except grpc.RpcError as error:
                self.failing_since = self.failing_since or time.monotonic()
                if error.code() not in WORTH_REPEATING or time.monotonic() - self.failing_since > self.retry_for:
                    raise
            time.sleep(0.2)
            self.channel.close()
            self.channel = self.connect()

    def register(self, name: str, text: str) -> None:
        request = queries_pb2.RegisterRequest(queries=[queries_pb2.QueryDefinition(name=name, text=text)])
        self.persist(lambda: queries_pb2_grpc.QueriesStub(self.channel).Register(request, CALL_SECONDS, self.metadata))

    def publish(self, producer: str, trips: Iterator[streams_pb2.Trip]) -> None:
        """Publishes those of `trips` that the stream does not have from this producer yet."""

        def ask() -> streams_pb2.Producer:
            request = streams_pb2.GetProducerRequest(producer=producer)
            return streams_pb2_grpc.StreamsStub(self.channel).GetProducer(request, CALL_SECONDS, self.metadata)

        def send(request: streams_pb2.PublishRequest) -> streams_pb2.PublishResponse:
            return streams_pb2_grpc.StreamsStub(self.channel).Publish(request, CALL_SECONDS, self.metadata)

        offset = skipped = self.persist(ask).offset
        remaining = itertools.islice(trips, skipped, None)
        while True:
            batch = list(itertools.islice(remaining, BATCH_TRIPS))
            boundary = streams_pb2.BOUNDARY_MID_FILE if batch else streams_pb2.BOUNDARY_END_OF_FILE
            request = streams_pb2.PublishRequest(producer=producer, offset=offset, trips=batch, boundary=boundary)
            for rejection in self.persist(partial(send, request)).rejections:
                reason = streams_pb2.RejectReason.Name(rejection.reason)
                print(f"line {rejection.offset + 1}: {reason}", file=sys.stderr)
            if not batch:
                break
            offset += len(batch)
        print(f"published {offset - skipped} trips, after {skipped} from before", file=sys.stderr)

    def watch(self, name: str, cursor_file: Path, until_caught_up: bool) -> None:
        """Prints the results after the cursor in `cursor_file`, or all if there is none, and keeps it up to date."""
        request = queries_pb2.SubscribeRequest(
            query=name,
            start=queries_pb2.START_OLDEST,
            after=cursor_file.read_text() if cursor_file.exists() else "",
            until_caught_up=until_caught_up,
        )

        def follow() -> None:
            for response in queries_pb2_grpc.QueriesStub(self.channel).Subscribe(request, metadata=self.metadata):
                self.failing_since = None
                for result in response.results:
                    print(json.dumps(MessageToDict(result, preserving_proto_field_name=True)))
                # Output comes first, so a crash between the two repeats results and never loses one.
                sys.stdout.flush()
                if response.gap:
                    print(f"results are missing here: {response.gap}", file=sys.stderr)
                if response.cursor:
                    request.after = response.cursor
                    save(cursor_file, response.cursor)
                if response.end:
                    request.until, request.until_caught_up = response.end, False

        self.persist(follow)


def save(file: Path, text: str) -> None:
    draft = file.with_name(f"{file.name}.new")
    draft.write_text(text)
    draft.replace(file)


def timestamp(text: str) -> Timestamp:
    return Timestamp(seconds=int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()))


def read_trips(file: Path) -> Iterator[streams_pb2.Trip]:
    """Reads the DEBS 2015 layout, which `gridtide generate trips` writes."""
    with file.open(newline="") as lines:
        for row in csv.reader(lines):
            try:
                yield streams_pb2.Trip(
                    medallion=row[0],
                    pickup_datetime=timestamp(row[2]),
                    dropoff_datetime=timestamp(row[3]),
                    pickup_longitude=float(row[6]),
                    pickup_latitude=float(row[7]),
                    dropoff_longitude=float(row[8]),
                    dropoff_latitude=float(row[9]),
                    fare_amount=float(row[11]),
                    tip_amount=float(row[14]),
                )
            except (IndexError, ValueError):
                # The stream rejects an empty trip, and offsets still count lines.
                yield streams_pb2.Trip()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default=os.getenv("GRIDTIDE_SERVER", "127.0.0.1:7420"), metavar="ADDR,…")
    parser.add_argument("--ca", type=Path, default=os.getenv("GRIDTIDE_CA"), help="ca.pem; turns TLS on")
    parser.add_argument("--token-file", type=Path, default=os.getenv("GRIDTIDE_TOKEN_FILE"))
    parser.add_argument("--retry-for", type=float, default=30, metavar="SECONDS")
    commands = parser.add_subparsers(dest="command", required=True)
    register = commands.add_parser("register", help="register a query")
    register.add_argument("name")
    register.add_argument("text")
    publish = commands.add_parser("publish", help="publish a file of trips, or what is left of it")
    publish.add_argument("file", type=Path)
    publish.add_argument("--producer", required=True, help="a name for this file's sender")
    watch = commands.add_parser("watch", help="print a query's results as JSON lines")
    watch.add_argument("name")
    watch.add_argument("--cursor-file", type=Path, required=True)
    watch.add_argument("--until-caught-up", action="store_true")
    arguments = parser.parse_args()
    if arguments.token_file and not arguments.ca:
        parser.error("--token-file needs --ca, or the token would be sent in the clear")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    cluster = Cluster(
        arguments.server.split(","),
        arguments.ca.read_bytes() if arguments.ca else None,
        arguments.token_file.read_text().strip() if arguments.token_file else None,
        arguments.retry_for,
    )
    if arguments.command == "register":
        cluster.register(arguments.name, arguments.text)
    elif arguments.command == "publish":
        cluster.publish(arguments.producer, read_trips(arguments.file))
    else:
        cluster.watch(arguments.name, arguments.cursor_file, arguments.until_caught_up)


if __name__ == "__main__":
    try:
        main()
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")
    except OSError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
