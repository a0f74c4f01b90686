"""Results as plain Python values, and as data frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa

from gridtide._files import columns_of

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]

TIME = pa.timestamp("ms", "UTC")
# The columns that say which result a row is of, and where in it the row stands.
RESULT_COLUMNS: dict[str, pa.DataType] = {"query": pa.string(), "cursor": pa.string(), "time": TIME, "rank": pa.int64()}


@dataclass(frozen=True)
class Result:
    """What a query gives at one instant."""

    query: str
    # Cursors rise from each of a query's results to the next.
    cursor: str
    # None for the current result of a query that has had no event.
    time: datetime | None
    # Best first. An ASK query has one row, with the column `boolean`.
    rows: list[Row]

    def to_arrow(self) -> pa.Table:
        """The rows, with no other columns."""
        return pa.table({name: column_of(values) for name, values in columns_of(list(self.rows)).items()})

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows, with no other columns."""
        frame: pandas.DataFrame = self.to_arrow().to_pandas()
        return frame


class Results(Sequence[Result]):
    """Several results, in order."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._results = list(results)

    @overload
    def __getitem__(self, index: int) -> Result: ...

    @overload
    def __getitem__(self, index: slice) -> "Results": ...

    def __getitem__(self, index: int | slice) -> "Result | Results":
        return Results(self._results[index]) if isinstance(index, slice) else self._results[index]

    def __len__(self) -> int:
        return len(self._results)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Results) and self._results == other._results

    def __repr__(self) -> str:
        return f"<{len(self)} results>"

    def to_arrow(self) -> pa.Table:
        """A row for each row of each result, after the columns `query`, `cursor`, `time` and `rank`.

        A query's own column of one of those names gets `_2` after it.
        """
        places = [(result, rank) for result in self._results for rank in range(1, len(result.rows) + 1)]
        leading: dict[str, list[Any]] = {
            "query": [result.query for result, _ in places],
            "cursor": [result.cursor for result, _ in places],
            "time": [result.time for result, _ in places],
            "rank": [rank for _, rank in places],
        }
        columns = {name: pa.array(leading[name], kind) for name, kind in RESULT_COLUMNS.items()}
        for name, values in columns_of([row for result in self._results for row in result.rows]).items():
            while name in columns:
                name += "_2"
            columns[name] = column_of(values)
        return pa.table(columns)

    def to_pandas(self) -> "pandas.DataFrame":
        """As `to_arrow`."""
        frame: pandas.DataFrame = self.to_arrow().to_pandas()
        return frame


def column_of(values: list[Any]) -> Any:
    """The values as an array of the type that holds them all. That is text if nothing else does."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {datetime}:
        return pa.array(values, TIME)
    if kinds == {int, float}:
        return pa.array([None if value is None else float(value) for value in values])
    fits_int64 = kinds != {int} or all(value is None or abs(value) < 2**63 for value in values)
    if len(kinds) <= 1 and fits_int64:
        return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())
