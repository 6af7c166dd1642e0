"""Shares the pieces of a long line between two processes. Each further one would add its memory."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from permway.errors import InputError
from permway.replay.forking import ProcessDiedError, forked

# Works like `map`, over the pieces of a line.
EachPiece = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]


def on_two_cores(work: Callable[[Any], Any], pieces: Sequence[Any]) -> Iterator[Any]:
    """`map`, with every second piece done in a forked process if there is a core for it."""
    if len(pieces) < 2 or sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        yield from map(work, pieces)
        return
    try:
        with forked(map(work, pieces[1::2])) as theirs:
            for index, piece in enumerate(pieces):
                yield next(theirs) if index % 2 else work(piece)
    except ProcessDiedError:
        raise InputError("a process of the forecast died, probably for lack of memory") from None
