from gridtide.v1 import rows_pb2 as _rows_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Table(_message.Message):
    __slots__ = ("name", "rows", "columns", "has_shapes", "bytes", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    HAS_SHAPES_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    rows: int
    columns: _containers.RepeatedCompositeFieldContainer[_rows_pb2.Column]
    has_shapes: bool
    bytes: int
    version: int
    def __init__(self, name: _Optional[str] = ..., rows: _Optional[int] = ..., columns: _Optional[_Iterable[_Union[_rows_pb2.Column, _Mapping]]] = ..., has_shapes: bool = ..., bytes: _Optional[int] = ..., version: _Optional[int] = ...) -> None: ...

class TablePiece(_message.Message):
    __slots__ = ("rows", "columns")
    class ColumnsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    columns: _containers.ScalarMap[str, bytes]
    def __init__(self, rows: _Optional[int] = ..., columns: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class PutTableRequest(_message.Message):
    __slots__ = ("name", "file", "pieces", "append")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    PIECES_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    name: str
    file: bytes
    pieces: _containers.RepeatedCompositeFieldContainer[TablePiece]
    append: bool
    def __init__(self, name: _Optional[str] = ..., file: _Optional[bytes] = ..., pieces: _Optional[_Iterable[_Union[TablePiece, _Mapping]]] = ..., append: bool = ...) -> None: ...

class PutTablePartRequest(_message.Message):
    __slots__ = ("name", "upload", "number", "pieces", "is_last")
    NAME_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    PIECES_FIELD_NUMBER: _ClassVar[int]
    IS_LAST_FIELD_NUMBER: _ClassVar[int]
    name: str
    upload: int
    number: int
    pieces: _containers.RepeatedCompositeFieldContainer[TablePiece]
    is_last: bool
    def __init__(self, name: _Optional[str] = ..., upload: _Optional[int] = ..., number: _Optional[int] = ..., pieces: _Optional[_Iterable[_Union[TablePiece, _Mapping]]] = ..., is_last: bool = ...) -> None: ...

class PutTableResponse(_message.Message):
    __slots__ = ("table", "warnings")
    TABLE_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    table: Table
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, table: _Optional[_Union[Table, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class ListTablesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListTablesResponse(_message.Message):
    __slots__ = ("tables",)
    TABLES_FIELD_NUMBER: _ClassVar[int]
    tables: _containers.RepeatedCompositeFieldContainer[Table]
    def __init__(self, tables: _Optional[_Iterable[_Union[Table, _Mapping]]] = ...) -> None: ...

class GetTableRequest(_message.Message):
    __slots__ = ("name", "known_version", "packed")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KNOWN_VERSION_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    name: str
    known_version: int
    packed: bool
    def __init__(self, name: _Optional[str] = ..., known_version: _Optional[int] = ..., packed: bool = ...) -> None: ...

class GetTableResponse(_message.Message):
    __slots__ = ("table", "geojson", "pieces")
    TABLE_FIELD_NUMBER: _ClassVar[int]
    GEOJSON_FIELD_NUMBER: _ClassVar[int]
    PIECES_FIELD_NUMBER: _ClassVar[int]
    table: Table
    geojson: str
    pieces: _containers.RepeatedCompositeFieldContainer[TablePiece]
    def __init__(self, table: _Optional[_Union[Table, _Mapping]] = ..., geojson: _Optional[str] = ..., pieces: _Optional[_Iterable[_Union[TablePiece, _Mapping]]] = ...) -> None: ...

class RemoveTableRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class RemoveTableResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
