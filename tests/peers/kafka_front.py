"""What the mock lacks, as a proxy before one broker: TLS, logins, another advertised host, and partitions that come later.

It also passes for Kafka 2.1, by offering only the versions of that release.
"""

import socket
import ssl
import struct
import threading
from collections.abc import Generator
from contextlib import suppress

import scramp

PRODUCE, FETCH, METADATA, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 0, 1, 3, 17, 18, 36
LIST_OFFSETS = 2
# The latest version of each request that is offered. That of METADATA is the one that `Front.rewrite` knows.
VERSIONS = {
    PRODUCE: 7,
    FETCH: 10,
    LIST_OFFSETS: 4,
    METADATA: 4,
    SASL_HANDSHAKE: 1,
    API_VERSIONS: 0,
    SASL_AUTHENTICATE: 0,
}
UNSUPPORTED_MECHANISM, AUTHENTICATION_FAILED = 33, 58
USER, PASSWORD = "ann", "s3cret,of=Kafka"


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.place = 0

    def take(self, count: int) -> bytes:
        self.place += count
        return self.data[self.place - count : self.place]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), signed=True)

    def text(self) -> bytes:
        """A text with its length, as it stands."""
        length = self.take(2)
        return length + self.take(max(0, int.from_bytes(length, signed=True)))


def text(value: str) -> bytes:
    return struct.pack(">h", len(value)) + value.encode()


def receive(connection: socket.socket) -> bytes:
    def exactly(count: int) -> bytes:
        data = b""
        while len(data) < count:
            part = connection.recv(count - len(data))
            if not part:
                raise ConnectionError
            data += part
        return data

    return exactly(int.from_bytes(exactly(4)))


def send(connection: socket.socket, message: bytes) -> None:
    connection.sendall(len(message).to_bytes(4) + message)


def login(mechanism: str) -> Generator[bytes, bytes, bytes]:
    """Is sent each of the client's messages, and gives the answers. It raises if the login is wrong."""
    first = yield b""
    if mechanism == "PLAIN":
        if first != f"\0{USER}\0{PASSWORD}".encode():
            raise ValueError
        return b""
    scram = scramp.ScramMechanism(mechanism)
    server = scram.make_server({USER: scram.make_auth_info(PASSWORD, iteration_count=4096)}.__getitem__)
    server.set_client_first(first.decode())
    server.set_client_final((yield server.get_server_first().encode()).decode())
    return str(server.get_server_final()).encode()


class Front:
    def __init__(
        self,
        broker: str,
        certificate: str = "",
        key: str = "",
        mechanism: str = "",
        host: str = "127.0.0.1",
        partitions: int = 1 << 20,
    ) -> None:
        self.broker = ("127.0.0.1", int(broker.rsplit(":")[1]))
        self.mechanism = mechanism
        self.host = host
        # How many of a topic's partitions are shown.
        self.partitions = partitions
        self.tls = None
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate, key)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            threading.Thread(target=self.serve, args=[self.listener.accept()[0]], daemon=True).start()

    def serve(self, plain: socket.socket) -> None:
        with suppress(OSError), plain, socket.create_connection(self.broker) as broker:
            client = self.tls.wrap_socket(plain, server_side=True) if self.tls else plain
            with client:
                self.converse(client, broker)

    def converse(self, client: socket.socket, broker: socket.socket) -> None:
        steps = login(self.mechanism)
        next(steps)
        is_logged_in = not self.mechanism
        while True:
            request = Reader(receive(client))
            kind, _version, request_id, _client = request.number(2), request.number(2), request.take(4), request.text()
            if kind == API_VERSIONS:
                ranges = [struct.pack(">hhh", offered, 0, latest) for offered, latest in VERSIONS.items()]
                answer = struct.pack(">hi", 0, len(ranges)) + b"".join(ranges)
            elif kind == SASL_HANDSHAKE:
                code = 0 if request.text() == text(self.mechanism) else UNSUPPORTED_MECHANISM
                answer = struct.pack(">hi", code, 1) + text(self.mechanism)
            elif kind == SASL_AUTHENTICATE:
                code = 0
                try:
                    reply = steps.send(request.take(request.number(4)))
                except StopIteration as end:
                    is_logged_in, reply = True, end.value
                except (ValueError, KeyError, scramp.ScramException):
                    code, reply = AUTHENTICATION_FAILED, b""
                answer = struct.pack(">hhi", code, -1, len(reply)) + reply
            elif is_logged_in:
                send(broker, request.data)
                answer = receive(broker)[4:]
                if kind == METADATA:
                    answer = self.rewrite(Reader(answer))
            else:
                return
            send(client, request_id + answer)

    def rewrite(self, answer: Reader) -> bytes:
        """An answer about one topic, with this front in its broker's place."""
        throttle_time, broker_count, broker_id = answer.take(4), answer.take(4), answer.take(4)
        _host, _port, rack = answer.text(), answer.take(4), answer.text()
        broker = broker_id + text(self.host) + self.port.to_bytes(4) + rack
        cluster_id, controller, topic_count = answer.text(), answer.take(4), answer.take(4)
        topic = answer.take(2) + answer.text() + answer.take(1)
        shown = []
        for _ in range(answer.number(4)):
            start = answer.place
            _error, number, _leader = answer.take(2), answer.number(4), answer.take(4)
            for _replicas in range(2):
                answer.take(4 * answer.number(4))
            if number < self.partitions:
                shown.append(answer.data[start : answer.place])
        head = [throttle_time, broker_count, broker, cluster_id, controller, topic_count, topic]
        return b"".join([*head, len(shown).to_bytes(4), *shown])
