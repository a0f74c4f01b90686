"""Data frames, rows and shapes as files that gridtide reads."""

import json
import math
import os
import sys
from collections.abc import Iterable, Mapping, Sized
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


@runtime_checkable
class Frame(Protocol):
    """A data frame of pandas, Polars, DuckDB or Arrow, or anything else that gives Arrow's stream of batches."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


# How many of each of Arrow's units of time make a second.
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

FilePath = str | os.PathLike[str]
Rows = Iterable[Mapping[str, Any]]
# A mapping is one row, or GeoJSON, or has a list of values for each column.
Data = FilePath | Frame | Rows | Mapping[str, Any]


def is_pandas(data: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def is_frame(data: object) -> bool:
    return is_pandas(data) or isinstance(data, Frame)


def is_one_row(data: object) -> bool:
    """Whether `data` is a dict of one event's values, and not one with a list of values for each column."""
    if not isinstance(data, Mapping):
        return False
    return any(isinstance(values, str | Mapping) or not isinstance(values, Sized) for values in data.values())


def is_missing(value: object) -> bool:
    """Whether a value is one of the ways in which Python, NumPy and pandas say NULL."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return True
    return value is None or (isinstance(value, float | Decimal) and math.isnan(value))


def unwrapped(value: Any) -> Any:
    """A NumPy value as Python's own. Any other stays as it is."""
    if type(value).__module__ != "numpy":
        return value
    # Times in nanoseconds would come out as bare integers.
    if value.dtype.kind in "Mm":
        value = value.astype(f"{value.dtype.kind}8[us]")
    return value.tolist()


def as_json(value: Any) -> Any:
    """A value in the types that `json` writes."""
    value = unwrapped(value)
    if is_missing(value):
        return None
    if isinstance(value, Mapping):
        return {str(name): as_json(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(inner) for inner in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value if isinstance(value, str | int | float) else str(value)


def from_pandas(frame: Any) -> pa.Table:
    # An index is data if it has a name or holds times, and otherwise only numbers the rows.
    if any(name is not None for name in frame.index.names) or frame.index.dtype.kind == "M":
        frame = frame.reset_index(allow_duplicates=True)
        frame = frame.loc[:, ~frame.columns.duplicated(keep="last")]
    periods = {name: str for name, kind in frame.dtypes.items() if isinstance(kind, sys.modules["pandas"].PeriodDtype)}
    return pa.Table.from_pandas(frame.astype(periods), preserve_index=False)


def readable(column: Any) -> Any:
    """A column with the values that dicts would give. Parquet would have bare integers in the unit of its type."""
    if pa.types.is_duration(column.type):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), PER_SECOND[column.type.unit])
    if pa.types.is_time(column.type):
        return pa.array([None if time is None else str(time) for time in column.to_pylist()], pa.string())
    if pa.types.is_interval(column.type):
        raise TypeError(
            "an interval may have months, which have no fixed length; give seconds, as DuckDB's epoch() does"
        )
    return column


def to_arrow(frame: Any) -> pa.Table:
    table = from_pandas(frame) if is_pandas(frame) else pa.table(frame)
    return pa.table([readable(column) for column in table.columns], names=table.column_names)


def as_file(data: Data, stem: Path) -> Path:
    """A file with the data, whose path begins with `stem`. Flags cut a path at `=`, so a file with that in its name gets a link."""
    if isinstance(data, str | os.PathLike):
        given = Path(data).expanduser().resolve(strict=True)
        if "=" not in str(given):
            return given
        link = stem.with_name(stem.name + "".join(given.suffixes).replace("=", "_"))
        link.symlink_to(given)
        return link
    if is_frame(data) or (isinstance(data, Mapping) and not is_one_row(data)):
        pq.write_table(to_arrow(data), stem.with_suffix(".parquet"))
        return stem.with_suffix(".parquet")
    rows: Any = [data] if isinstance(data, Mapping) else data
    with stem.with_suffix(".jsonl").open("w", encoding="utf-8") as file:
        for row in rows:
            file.write(json.dumps(as_json(row)) + "\n")
    return stem.with_suffix(".jsonl")


def as_table_file(data: Data, stem: Path) -> Path:
    """As `as_file`, for a static table. That may also be GeoJSON, or have shapes as a frame of GeoPandas does."""
    shapes = getattr(data, "__geo_interface__", data)
    if isinstance(shapes, Mapping) and str(shapes.get("type")) in ("Feature", "FeatureCollection"):
        stem.with_suffix(".geojson").write_text(json.dumps(as_json(shapes)), encoding="utf-8")
        return stem.with_suffix(".geojson")
    if isinstance(data, str | os.PathLike | Mapping) or is_frame(data):
        return as_file(data, stem)
    rows: Any = data
    return as_file(pa.table(columns_of(list(rows))), stem)


def columns_of(rows: list[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """The values of each column that any row has."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}
