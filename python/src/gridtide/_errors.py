"""What the package raises and warns of."""

import warnings
from collections.abc import Iterable
from inspect import currentframe
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack


class Error(Exception):
    """A refusal or a failure. `code` is the name of its gRPC status, such as `NOT_FOUND`."""

    def __init__(self, message: str, code: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.code = code


class GridtideWarning(UserWarning):
    """Something did not stop a call, and its caller should know: rejected events, or a gap in results."""


def warn(messages: Iterable[str]) -> None:
    """Warns at the line that called into the package."""
    package = Path(__file__).parent
    folders = (Path(frame.f_code.co_filename).parent for frame, _ in walk_stack(currentframe()))
    own_frames = list(takewhile(lambda folder: folder == package, folders))
    for message in messages:
        warnings.warn(message, GridtideWarning, stacklevel=len(own_frames) + 1)
