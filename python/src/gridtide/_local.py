"""Answers a query in a process of its own, with no cluster."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from gridtide._binary import Duration, call, column_flags, flag, warn_of_notes
from gridtide._decoding import result_in_line
from gridtide._files import Data, FilePath, as_file, as_table_file
from gridtide._results import Results


def run(
    query: str,
    streams: Mapping[str, Data],
    *,
    time_column: str | Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    tables: Mapping[str, Data] | None = None,
    graphs: Mapping[str, FilePath] | None = None,
    timezone: str | None = None,
    lateness: Duration | None = None,
    grid: str | None = None,
    name: str | None = None,
    every: Duration | None = None,
    final: bool = False,
    sort: bool = False,
) -> Results:
    """Answers `query` over `streams`, each of which is a data frame, a list of dicts or a file's path.

    `time_column` names the column with the events' time, for all streams or for each. `columns` gives types, as in
    `{"zip": "text"}`. `tables` are static tables by name, and `graphs` files of RDF by IRI. Times without a zone are in
    `timezone`, by default UTC. `every` keeps only the last result of each such stretch, and `final` only the last of all.

    Input that is out of order from its start is sorted by time, and with `sort` any is. Events that are rejected give
    a `GridtideWarning`.
    """
    if not isinstance(streams, Mapping):
        raise TypeError('streams is a dict by the names that the query reads, as in {"orders": frame}')
    if not streams:
        raise ValueError("give at least one stream")
    arguments = ["run", "--format=jsonl", *flag("query", query), *column_flags(time_column, columns)]
    settings = {"timezone": timezone, "lateness": lateness, "grid": grid, "name": name, "every": every}
    for setting, value in settings.items():
        arguments += flag(setting, value)
    if final:
        arguments.append("--final")
    if sort:
        arguments.append("--sort")

    with TemporaryDirectory(prefix="gridtide-") as temporary:
        folder = Path(temporary)
        for number, (stream, data) in enumerate(streams.items()):
            arguments += flag("stream", f"{stream}={as_file(data, folder / f'stream-{number}')}")
        for number, (table, data) in enumerate((tables or {}).items()):
            arguments += flag("table", f"{table}={as_table_file(data, folder / f'table-{number}')}")
        for number, (iri, path) in enumerate((graphs or {}).items()):
            arguments += flag("static", f"{iri}={as_file(path, folder / f'graph-{number}')}")
        output = call(arguments)
    warn_of_notes(output.notes)
    return Results(result_in_line(line) for line in output.stdout.splitlines())
