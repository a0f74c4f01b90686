"""The choice of coordinator, and when to try again."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from gridtide._binary import call, flag
from gridtide._errors import Error
from gridtide.v1 import cluster_pb2

M = TypeVar("M", bound=Message)
M_co = TypeVar("M_co", bound=Message, covariant=True)

CALL_SECONDS = 60
# Where nothing has ever answered, the address is more likely wrong than the cluster busy.
FIRST_CONTACT_SECONDS = 2
LONGEST_DELAY_SECONDS = 0.2
# The command takes no infinite duration, and gets a year in its place.
LONGEST_PATIENCE_SECONDS = 365 * 24 * 3600
WORTH_REPEATING = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
}
CHANNEL_OPTIONS = [
    # One result of a graph query may be larger than the default of 4 MiB.
    ("grpc.max_receive_message_length", -1),
    # Without pings, a subscription to a machine that has lost power would wait for ever.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A coordinator that is back should be found at once, and not after gRPC's own minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A channel that shared its connections would take on another's wait for them.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
]


class ResponseStream(Protocol[M_co]):
    """The answers of a call that is under way."""

    def __iter__(self) -> Iterator[M_co]: ...

    def __next__(self) -> M_co: ...

    def cancel(self) -> bool: ...


@dataclass(frozen=True, repr=False)
class Credentials:
    # With a token and no authority, the system's are trusted.
    ca: Path | None
    token: str | None

    @property
    def has_tls(self) -> bool:
        return self.ca is not None or self.token is not None


class Connection:
    """Calls one coordinator, and turns to the next when that fails. Threads may share it."""

    def __init__(self, servers: Sequence[str], credentials: Credentials, retry_for: float) -> None:
        self.credentials = credentials
        self.retry_for = retry_for
        # The one in use comes first.
        self.servers = list(servers)
        self._authorities = credentials.ca.read_bytes() if credentials.ca else None
        self._metadata = (("authorization", f"Bearer {credentials.token}"),) if credentials.token else ()
        self._channels: dict[str, grpc.Channel] = {}
        self._lock = threading.Lock()
        self.has_answered = False
        self.is_closed = False

    def discover(self) -> None:
        """Learns of the coordinators that it was not given, so that it outlives those it was."""
        status = self.call("Cluster/GetStatus", cluster_pb2.GetStatusRequest(), cluster_pb2.ClusterStatus)
        for node in status.nodes:
            if node.role == cluster_pb2.ROLE_COORDINATOR and node.alive and node.address not in self.servers:
                self.servers.append(node.address)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            for channel in self._channels.values():
                channel.close()

    def _channel(self) -> tuple[str, grpc.Channel]:
        with self._lock:
            if self.is_closed:
                raise Error("the connection has been closed", "CANCELLED")
            server = self.servers[0]
            if server not in self._channels:
                self._channels[server] = self._open(server)
            return server, self._channels[server]

    def _open(self, server: str) -> grpc.Channel:
        if not self.credentials.has_tls:
            return grpc.insecure_channel(server, CHANNEL_OPTIONS)
        return grpc.secure_channel(server, grpc.ssl_channel_credentials(self._authorities), CHANNEL_OPTIONS)

    def leave(self, server: str) -> None:
        """Turns to the next coordinator, unless another thread has."""
        with self._lock:
            if self.servers[0] == server:
                self.servers.append(self.servers.pop(0))

    def call(self, method: str, request: Message, answer_type: type[M], *, waits_for_room: bool = False) -> M:
        """Makes a call that is harmless to repeat, again and again while that may help.

        With `waits_for_room`, a cluster that is only behind is waited for however long that takes.
        """
        attempts = Attempts(self)
        while True:
            server, channel = self._channel()
            stub: Callable[..., M] = channel.unary_unary(f"/gridtide.v1.{method}", serialize, answer_type.FromString)
            try:
                answer = stub(request, timeout=CALL_SECONDS, metadata=self._metadata)
            except grpc.RpcError as error:
                if waits_for_room and error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
                    attempts = Attempts(self)
                attempts.wait_after(error, server)
            else:
                self.has_answered = True
                return answer

    def command(self, arguments: Sequence[str], names: Sequence[str] = ()) -> list[str]:
        """Runs the `gridtide` command on this cluster, and returns what it said to its user. No name passes for a flag."""
        if self.is_closed:
            raise Error("the connection has been closed", "CANCELLED")
        variables = {"GRIDTIDE_SERVER": ",".join(self.servers)}
        if self.credentials.ca is not None:
            variables["GRIDTIDE_CA"] = str(self.credentials.ca)
        if self.credentials.token is not None:
            variables["GRIDTIDE_TOKEN"] = self.credentials.token
        patience = timedelta(seconds=min(self.retry_for, LONGEST_PATIENCE_SECONDS))
        return call([*arguments, *flag("retry-for", patience), "--", *names], variables).notes

    def open_stream(self, method: str, request: Message, answer_type: type[M]) -> tuple[str, ResponseStream[M]]:
        """Begins a call that has many answers. Returns them, and the coordinator that gives them."""
        server, channel = self._channel()
        stub: Any = channel.unary_stream(f"/gridtide.v1.{method}", serialize, answer_type.FromString)
        return server, stub(request, metadata=self._metadata)


class Attempts:
    """The failures of one call so far."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._failing_since: float | None = None
        self._count = 0

    def wait_after(self, error: grpc.RpcError, server: str) -> None:
        """Returns when it is time for the next attempt, or raises the failure."""
        connection = self._connection
        self._failing_since = self._failing_since or time.monotonic()
        self._count += 1
        patience = connection.retry_for
        if not connection.has_answered and self._count >= len(connection.servers):
            patience = min(patience, FIRST_CONTACT_SECONDS)
        message = error.details() or error.code().name
        if error.code() not in WORTH_REPEATING or connection.is_closed:
            raise Error(message, error.code().name) from None
        if time.monotonic() - self._failing_since >= patience:
            raise Error(f"gave up on {','.join(connection.servers)}: {message}", error.code().name) from None
        if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
            connection.leave(server)
        time.sleep(min(0.02 * self._count, LONGEST_DELAY_SECONDS) * random.uniform(0.75, 1))


def serialize(message: Message) -> bytes:
    return message.SerializeToString()
