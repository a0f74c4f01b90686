"""Runs the `gridtide` command that is installed with the package."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import gettempdir

from gridtide._errors import Error, warn

# The command's exit status for wrong usage, or a query that cannot be read.
USAGE_STATUS = 2
# Notes that ask nothing of the user: that nothing was rejected, and that input is put in order first.
GOOD_NEWS = re.compile(r": read [\d,]+, .*rejected 0;|, so it is being sorted by time$")
# The command ends with this and status 1 after it has done all its work. Here it is a warning, as any rejection is.
MANY_LATE = re.compile(r"^error: (?=[\d.]+% of events were late;)", re.MULTILINE)
# The folder of the package's temporary files, which are gone when a message is read.
TEMPORARY_FOLDER = re.compile(re.escape(gettempdir()) + r"/gridtide-\w+/")

Duration = str | timedelta


@dataclass(frozen=True)
class Output:
    stdout: bytes
    # What the command said to its user, a line each.
    notes: list[str]


@cache
def binary() -> Path:
    """The wheel's own command, since its environment need not be on the path. Without a wheel, the one on the path."""
    try:
        installed = metadata.files("gridtide") or []
    except metadata.PackageNotFoundError:
        installed = []
    for file in installed:
        if file.name == "gridtide" and (path := Path(file.locate()).resolve()).is_file():
            return path
    if found := shutil.which("gridtide"):
        return Path(found)
    raise Error("the command gridtide is neither in this package's wheel nor on the path", "NOT_FOUND")


def call(arguments: Sequence[str], variables: Mapping[str, str] | None = None) -> Output:
    """Runs the command to its end. Of the variables `GRIDTIDE_…` it sees only `variables`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GRIDTIDE_")}
    environment = inherited | {"NO_COLOR": "1"} | dict(variables or {})
    process = subprocess.run(
        [binary(), *arguments], stdin=subprocess.DEVNULL, capture_output=True, env=environment, check=False
    )
    said = TEMPORARY_FOLDER.sub("", process.stderr.decode(errors="replace").strip())
    said, warnings_of_lateness = MANY_LATE.subn("", said)
    if process.returncode != 0 and not warnings_of_lateness:
        code = "INVALID_ARGUMENT" if process.returncode == USAGE_STATUS else "UNKNOWN"
        raise Error(said.removeprefix("error: ") or f"gridtide ended with status {process.returncode}", code)
    return Output(process.stdout, said.splitlines())


def flag(name: str, value: str | timedelta | None) -> list[str]:
    """A flag with its value, or nothing for None. They are one argument, so no value can pass for another flag."""
    if value is None:
        return []
    if isinstance(value, timedelta):
        value = f"{value // timedelta(milliseconds=1)}ms"
    return [f"--{name}={value}"]


def column_flags(time_column: str | Mapping[str, str] | None, columns: Mapping[str, str] | None) -> list[str]:
    """`time_column` is one name, or a name for each stream. `columns` has the types of some columns by their names."""
    flags = []
    if isinstance(time_column, Mapping):
        for stream, name in time_column.items():
            flags += flag("time-column", f"{stream}={name}")
    else:
        flags += flag("time-column", time_column)
    if columns:
        flags += flag("columns", ", ".join(f'"{name}" {kind}' for name, kind in columns.items()))
    return flags


def warn_of_notes(notes: Sequence[str]) -> None:
    """Passes on what the command said, unless that was only that all went well."""
    if troubles := [note for note in notes if not GOOD_NEWS.search(note)]:
        warn(["\n".join(troubles)])
