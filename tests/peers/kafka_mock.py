"""librdkafka's mock cluster on loopback, with librdkafka's own producer and consumer.

Each line of standard input is a command in JSON, and is answered by a line. The mock ends with its input.
"""

import ctypes
import json
import sys
import time
from pathlib import Path
from typing import Any

import confluent_kafka
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    Message,
    Producer,
    TopicPartition,
)
from kafka_front import Front

PATIENCE_SECONDS = 60


def load_library() -> ctypes.CDLL:
    """The Python package does not wrap the mock's functions, but its wheel has the library."""
    folder = Path(confluent_kafka.__file__).parent.with_name("confluent_kafka.libs")
    library = ctypes.CDLL(str(next(folder.glob("librdkafka*"))))
    for name in ["rd_kafka_conf_new", "rd_kafka_new", "rd_kafka_mock_cluster_new"]:
        getattr(library, name).restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class Mock:
    def __init__(self, brokers: int) -> None:
        self.library = load_library()
        self.brokers = range(1, brokers + 1)
        error = ctypes.create_string_buffer(512)
        settings = ctypes.c_void_p(self.library.rd_kafka_conf_new())
        # This handle only holds the mock, and would warn that it has no brokers to connect to.
        self.library.rd_kafka_conf_set(settings, b"log_level", b"3", error, len(error))
        handle = ctypes.c_void_p(self.library.rd_kafka_new(0, settings, error, len(error)))
        self.cluster = ctypes.c_void_p(self.library.rd_kafka_mock_cluster_new(handle, brokers))
        self.bootstrap: str = self.library.rd_kafka_mock_cluster_bootstraps(self.cluster).decode()
        self.partitions: dict[str, int] = {}
        self.fronts: list[Front] = []

    def call(self, name: str, *arguments: Any) -> None:
        code = getattr(self.library, f"rd_kafka_mock_{name}")(self.cluster, *arguments)
        if code != 0:
            raise RuntimeError(f"{name} gives error {code}")

    def address(self) -> str:
        return self.bootstrap

    def create(self, topic: str, partitions: int) -> None:
        self.call("topic_create", topic.encode(), partitions, 1)
        for partition in range(partitions):
            self.lead(topic, partition, self.brokers[partition % len(self.brokers)])
        self.partitions[topic] = partitions

    def delete(self, topic: str) -> None:
        self.call("topic_delete", topic.encode())

    def lead(self, topic: str, partition: int, broker: int) -> None:
        self.call("partition_set_leader", topic.encode(), partition, broker)

    def trim(self, topic: str, partition: int, before: int) -> None:
        self.call("partition_delete_records", topic.encode(), partition, ctypes.c_int64(before))

    def stop(self) -> None:
        for broker in self.brokers:
            self.call("broker_set_down", broker)

    def start(self) -> None:
        for broker in self.brokers:
            self.call("broker_set_up", broker)

    def produce(self, topic: str, partition: int, values: list[str | None], compression: str, first_time: int) -> None:
        """The records' timestamps rise by a second from `first_time`."""
        settings = {"compression.type": compression, "linger.ms": 50, "queue.buffering.max.messages": 0}
        producer = Producer({"bootstrap.servers": self.bootstrap, "enable.idempotence": True, **settings})
        for number, value in enumerate(values):
            producer.produce(topic, value, partition=partition, timestamp=first_time + 1000 * number)
        if producer.flush(PATIENCE_SECONDS) != 0:
            raise RuntimeError("some records were not taken")

    def partition_of(self, topic: str, key: str) -> int:
        """Produces a record with no value where Java's producer would, and tells where that is."""
        producer = Producer({"bootstrap.servers": self.bootstrap, "partitioner": "murmur2"})
        partitions: list[Any] = []
        producer.produce(topic, key=key, on_delivery=lambda _, message: partitions.append(message.partition()))
        producer.flush(PATIENCE_SECONDS)
        return int(partitions[0])

    def consumer(self, topic: str, settings: dict[str, Any]) -> Consumer:
        common = {"bootstrap.servers": self.bootstrap, "group.id": "test", "enable.auto.commit": False}
        consumer = Consumer({**common, "check.crcs": True, "fetch.wait.max.ms": 10, **settings})
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(self.partitions[topic])])
        return consumer

    def consume(self, topic: str) -> list[dict[str, Any]]:
        """All records that the topic has."""
        consumer = self.consumer(topic, {"enable.partition.eof": True})
        records = []
        ended = set()
        while len(ended) < self.partitions[topic]:
            message = consumer.poll(PATIENCE_SECONDS)
            if message is None:
                raise RuntimeError("the consumer gets nothing")
            if message.error() is None:
                records.append(described(message))
            else:
                ended.add(message.partition())
        consumer.close()
        return records

    def drain(self, topic: str, count: int) -> float:
        """How many seconds a consumer takes for `count` records that it does nothing with."""
        began = time.perf_counter()
        # By default a consumer whose queue is full waits a whole second.
        consumer = self.consumer(topic, {"fetch.queue.backoff.ms": 1})
        while count > 0:
            count -= len(consumer.consume(min(count, 1000), PATIENCE_SECONDS))
        seconds = time.perf_counter() - began
        consumer.close()
        return seconds

    def front(self, **settings: Any) -> int:
        """Puts a `Front` before the first broker, and returns its port."""
        self.fronts.append(Front(self.bootstrap.split(",")[0], **settings))
        return self.fronts[-1].port

    def show_partitions(self, count: int) -> None:
        for front in self.fronts:
            front.partitions = count


def described(message: Message) -> dict[str, Any]:
    headers: Any = message.headers() or []
    return {
        "partition": message.partition(),
        "key": (message.key() or b"").decode(),
        "value": (message.value() or b"").decode(),
        "headers": {name: value.decode() for name, value in headers},
    }


def main() -> None:
    mock = Mock(int(sys.argv[1]))
    for line in sys.stdin:
        command, arguments = json.loads(line)
        print(json.dumps(getattr(mock, command)(**arguments)), flush=True)


if __name__ == "__main__":
    main()
