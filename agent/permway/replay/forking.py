"""Runs a generator in a process of its own, a few items ahead of its user.

Threads would take turns at the interpreter. The process is forked, so it has nothing to import again, and
shares the memory of what is loaded already. Only Linux's libraries survive a fork.
"""

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Semaphore
from typing import IO, TypeVar

from permway.replay import scratch

# Items wait in unnamed files, one in each. A pipe would hold too little, and copy in small steps.
_SLOTS = 4
_Item = TypeVar("_Item")


class ProcessDiedError(Exception):
    """A process ended before its work did, as when the system is out of memory."""


@contextmanager
def forked(items: Iterator[_Item]) -> Iterator[Iterator[_Item]]:
    """Start making the items at once, and stop at the end of the `with` block.

    `items` must not have been started. What this gives may feed a generator that is forked in its turn.
    """
    context = multiprocessing.get_context("fork")
    with ExitStack() as stack:
        slots = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(_SLOTS)]
        free = context.Semaphore(_SLOTS)
        ours, theirs = map(stack.enter_context, context.Pipe(duplex=False))
        process = context.Process(target=_fill_slots, args=(items, slots, free, theirs))
        process.start()
        stack.callback(process.join)
        stack.callback(process.kill)
        theirs.close()
        yield _empty_slots(slots, free, ours)


def _fill_slots(
    items: Iterator[object], slots: Sequence[IO[bytes]], free: Semaphore, user: Connection
) -> None:
    follow_parent()
    try:
        for item, slot in zip(items, cycle(slots)):
            free.acquire()
            slot.seek(0)
            scratch.dump(item, slot)
            slot.flush()
            user.send(None)
            del item
        user.send(StopIteration())
    except Exception as error:
        error.add_note(traceback.format_exc())
        user.send(error)


def _empty_slots(slots: Sequence[IO[bytes]], free: Semaphore, maker: Connection) -> Iterator[_Item]:
    for slot in cycle(slots):
        try:
            ending = maker.recv()
        except EOFError:
            raise ProcessDiedError from None
        if isinstance(ending, StopIteration):
            return
        if ending is not None:
            raise ending
        # The slot's own buffer would still hold the start of an earlier item.
        with os.fdopen(slot.fileno(), "rb", closefd=False) as file:
            file.seek(0)
            item = pickle.load(file)
        free.release()
        yield item
        del item


def follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def end_with_parent() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
