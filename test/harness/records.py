"""Kafka records, read by the documented rules with confluent-kafka and pyarrow."""

import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition


@dataclass
class Record:
    partition: int
    offset: int
    key: str | None
    value: bytes | None
    headers: dict
    published_ms: int

    def table(self):
        if self.headers.get("content-type") == "application/vnd.apache.parquet":
            return pq.read_table(pa.py_buffer(self.value))
        return pa.ipc.open_stream(self.value).read_all()

    def metadata(self):
        return {key.decode(): value.decode() for key, value in self.table().schema.metadata.items()}

    def times(self):
        table, metadata = self.table(), self.metadata()
        if "time" in table.column_names:
            return table["time"].cast(pa.int64()).to_numpy()
        offsets = np.round(np.arange(table.num_rows) * 1e9 / float(metadata["rate_hz"]))
        return int(metadata["start_ns"]) + offsets.astype(np.int64)


def consume(brokers, topic):
    """Every record that the topic has now, partition by partition."""
    settings = {"group.id": "tests", "enable.auto.commit": False, "enable.partition.eof": True, "log_level": 0}
    consumer = Consumer(settings | {"bootstrap.servers": ",".join(brokers), "fetch.wait.max.ms": 10})
    try:
        unfinished = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        assert unfinished, f"{topic} does not exist"
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
        found, deadline = [], time.monotonic() + 90
        while unfinished:
            assert time.monotonic() < deadline, f"never reached the end of {topic}"
            if (message := consumer.poll(0.1)) is None:
                continue
            if message.error() is None:
                found.append(_record(message))
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
        return sorted(found, key=lambda record: (record.partition, record.offset))
    finally:
        consumer.close()


def _record(message):
    key = None if message.key() is None else message.key().decode(errors="replace")
    headers = {name: value.decode() for name, value in message.headers() or []}
    return Record(message.partition(), message.offset(), key, message.value(), headers, message.timestamp()[1])


def produce(brokers, topic, key, value, headers=None):
    """Writes as another client would, with Java's partitioner, and returns the partition."""
    producer = Producer({"bootstrap.servers": ",".join(brokers), "partitioner": "murmur2_random", "log_level": 0})
    outcomes = []
    producer.produce(topic, value, key, headers=headers, on_delivery=lambda *outcome: outcomes.append(outcome))
    assert producer.flush(30) == 0
    ((error, message),) = outcomes
    assert error is None
    return message.partition()


def column(found, name, key=None):
    return [value for record in found if key in (None, record.key) for value in record.table()[name].to_pylist()]
