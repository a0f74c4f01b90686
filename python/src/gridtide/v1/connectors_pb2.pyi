from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TimeSource(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TIME_SOURCE_UNSPECIFIED: _ClassVar[TimeSource]
    TIME_SOURCE_ARRIVAL: _ClassVar[TimeSource]
    TIME_SOURCE_TIMESTAMP: _ClassVar[TimeSource]
    TIME_SOURCE_DATA: _ClassVar[TimeSource]

class SaslMechanism(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SASL_MECHANISM_UNSPECIFIED: _ClassVar[SaslMechanism]
    SASL_MECHANISM_PLAIN: _ClassVar[SaslMechanism]
    SASL_MECHANISM_SCRAM_SHA_256: _ClassVar[SaslMechanism]
    SASL_MECHANISM_SCRAM_SHA_512: _ClassVar[SaslMechanism]

class ConnectorState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CONNECTOR_STATE_UNSPECIFIED: _ClassVar[ConnectorState]
    CONNECTOR_STATE_STARTING: _ClassVar[ConnectorState]
    CONNECTOR_STATE_RUNNING: _ClassVar[ConnectorState]
    CONNECTOR_STATE_RETRYING: _ClassVar[ConnectorState]
TIME_SOURCE_UNSPECIFIED: TimeSource
TIME_SOURCE_ARRIVAL: TimeSource
TIME_SOURCE_TIMESTAMP: TimeSource
TIME_SOURCE_DATA: TimeSource
SASL_MECHANISM_UNSPECIFIED: SaslMechanism
SASL_MECHANISM_PLAIN: SaslMechanism
SASL_MECHANISM_SCRAM_SHA_256: SaslMechanism
SASL_MECHANISM_SCRAM_SHA_512: SaslMechanism
CONNECTOR_STATE_UNSPECIFIED: ConnectorState
CONNECTOR_STATE_STARTING: ConnectorState
CONNECTOR_STATE_RUNNING: ConnectorState
CONNECTOR_STATE_RETRYING: ConnectorState

class Connector(_message.Message):
    __slots__ = ("id", "observer", "binding", "mirror", "hub_subscription", "status")
    ID_FIELD_NUMBER: _ClassVar[int]
    OBSERVER_FIELD_NUMBER: _ClassVar[int]
    BINDING_FIELD_NUMBER: _ClassVar[int]
    MIRROR_FIELD_NUMBER: _ClassVar[int]
    HUB_SUBSCRIPTION_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    id: str
    observer: Observer
    binding: Binding
    mirror: Mirror
    hub_subscription: HubSubscription
    status: ConnectorStatus
    def __init__(self, id: _Optional[str] = ..., observer: _Optional[_Union[Observer, _Mapping]] = ..., binding: _Optional[_Union[Binding, _Mapping]] = ..., mirror: _Optional[_Union[Mirror, _Mapping]] = ..., hub_subscription: _Optional[_Union[HubSubscription, _Mapping]] = ..., status: _Optional[_Union[ConnectorStatus, _Mapping]] = ...) -> None: ...

class Observer(_message.Message):
    __slots__ = ("query", "callback_url", "amqp", "kafka", "mqtt", "skip_empty")
    QUERY_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_URL_FIELD_NUMBER: _ClassVar[int]
    AMQP_FIELD_NUMBER: _ClassVar[int]
    KAFKA_FIELD_NUMBER: _ClassVar[int]
    MQTT_FIELD_NUMBER: _ClassVar[int]
    SKIP_EMPTY_FIELD_NUMBER: _ClassVar[int]
    query: str
    callback_url: str
    amqp: AmqpAddress
    kafka: KafkaAddress
    mqtt: MqttAddress
    skip_empty: bool
    def __init__(self, query: _Optional[str] = ..., callback_url: _Optional[str] = ..., amqp: _Optional[_Union[AmqpAddress, _Mapping]] = ..., kafka: _Optional[_Union[KafkaAddress, _Mapping]] = ..., mqtt: _Optional[_Union[MqttAddress, _Mapping]] = ..., skip_empty: bool = ...) -> None: ...

class Binding(_message.Message):
    __slots__ = ("stream", "source", "time", "kafka", "from_latest", "mqtt", "topic_column")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    KAFKA_FIELD_NUMBER: _ClassVar[int]
    FROM_LATEST_FIELD_NUMBER: _ClassVar[int]
    MQTT_FIELD_NUMBER: _ClassVar[int]
    TOPIC_COLUMN_FIELD_NUMBER: _ClassVar[int]
    stream: str
    source: AmqpAddress
    time: TimeSource
    kafka: KafkaAddress
    from_latest: bool
    mqtt: MqttAddress
    topic_column: str
    def __init__(self, stream: _Optional[str] = ..., source: _Optional[_Union[AmqpAddress, _Mapping]] = ..., time: _Optional[_Union[TimeSource, str]] = ..., kafka: _Optional[_Union[KafkaAddress, _Mapping]] = ..., from_latest: bool = ..., mqtt: _Optional[_Union[MqttAddress, _Mapping]] = ..., topic_column: _Optional[str] = ...) -> None: ...

class Mirror(_message.Message):
    __slots__ = ("stream", "destination")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    stream: str
    destination: AmqpAddress
    def __init__(self, stream: _Optional[str] = ..., destination: _Optional[_Union[AmqpAddress, _Mapping]] = ...) -> None: ...

class HubSubscription(_message.Message):
    __slots__ = ("source", "callback_url", "lease_ends")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_URL_FIELD_NUMBER: _ClassVar[int]
    LEASE_ENDS_FIELD_NUMBER: _ClassVar[int]
    source: AmqpAddress
    callback_url: str
    lease_ends: _timestamp_pb2.Timestamp
    def __init__(self, source: _Optional[_Union[AmqpAddress, _Mapping]] = ..., callback_url: _Optional[str] = ..., lease_ends: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class AmqpAddress(_message.Message):
    __slots__ = ("broker", "queue", "exchange", "routing_key")
    BROKER_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    EXCHANGE_FIELD_NUMBER: _ClassVar[int]
    ROUTING_KEY_FIELD_NUMBER: _ClassVar[int]
    broker: str
    queue: str
    exchange: str
    routing_key: str
    def __init__(self, broker: _Optional[str] = ..., queue: _Optional[str] = ..., exchange: _Optional[str] = ..., routing_key: _Optional[str] = ...) -> None: ...

class KafkaAddress(_message.Message):
    __slots__ = ("brokers", "topic", "tls", "ca_pem", "login")
    BROKERS_FIELD_NUMBER: _ClassVar[int]
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    TLS_FIELD_NUMBER: _ClassVar[int]
    CA_PEM_FIELD_NUMBER: _ClassVar[int]
    LOGIN_FIELD_NUMBER: _ClassVar[int]
    brokers: _containers.RepeatedScalarFieldContainer[str]
    topic: str
    tls: bool
    ca_pem: str
    login: KafkaLogin
    def __init__(self, brokers: _Optional[_Iterable[str]] = ..., topic: _Optional[str] = ..., tls: bool = ..., ca_pem: _Optional[str] = ..., login: _Optional[_Union[KafkaLogin, _Mapping]] = ...) -> None: ...

class KafkaLogin(_message.Message):
    __slots__ = ("mechanism", "user", "password")
    MECHANISM_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    PASSWORD_FIELD_NUMBER: _ClassVar[int]
    mechanism: SaslMechanism
    user: str
    password: str
    def __init__(self, mechanism: _Optional[_Union[SaslMechanism, str]] = ..., user: _Optional[str] = ..., password: _Optional[str] = ...) -> None: ...

class MqttAddress(_message.Message):
    __slots__ = ("broker", "topic", "ca_pem")
    BROKER_FIELD_NUMBER: _ClassVar[int]
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    CA_PEM_FIELD_NUMBER: _ClassVar[int]
    broker: str
    topic: str
    ca_pem: str
    def __init__(self, broker: _Optional[str] = ..., topic: _Optional[str] = ..., ca_pem: _Optional[str] = ...) -> None: ...

class ConnectorStatus(_message.Message):
    __slots__ = ("state", "last_error", "last_error_at", "messages", "rejected", "repeated", "cursor")
    STATE_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_AT_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    REPEATED_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    state: ConnectorState
    last_error: str
    last_error_at: _timestamp_pb2.Timestamp
    messages: int
    rejected: int
    repeated: int
    cursor: str
    def __init__(self, state: _Optional[_Union[ConnectorState, str]] = ..., last_error: _Optional[str] = ..., last_error_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., messages: _Optional[int] = ..., rejected: _Optional[int] = ..., repeated: _Optional[int] = ..., cursor: _Optional[str] = ...) -> None: ...

class AddConnectorRequest(_message.Message):
    __slots__ = ("connector",)
    CONNECTOR_FIELD_NUMBER: _ClassVar[int]
    FROM_FIELD_NUMBER: _ClassVar[int]
    connector: Connector
    def __init__(self, connector: _Optional[_Union[Connector, _Mapping]] = ..., **kwargs) -> None: ...

class GetConnectorRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class ListConnectorsRequest(_message.Message):
    __slots__ = ("query", "stream", "page_token")
    QUERY_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    query: str
    stream: str
    page_token: str
    def __init__(self, query: _Optional[str] = ..., stream: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListConnectorsResponse(_message.Message):
    __slots__ = ("connectors", "next_page_token")
    CONNECTORS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    connectors: _containers.RepeatedCompositeFieldContainer[Connector]
    next_page_token: str
    def __init__(self, connectors: _Optional[_Iterable[_Union[Connector, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class RemoveConnectorRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class RemoveConnectorResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
