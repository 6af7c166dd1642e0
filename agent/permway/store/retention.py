"""What goes first when the store is over its budget."""

from collections.abc import Callable
from functools import partial

from permway.config.service import BYTES_PER_MB, Storage
from permway.store.store import Store
from permway.uplink.messages import NUMBERED_TOPICS, Topic


def enforce(store: Store, caps: Storage) -> None:
    """Drop and count the oldest of what is worth least. Call it inside a transaction.

    The pipeline's memory is never dropped: the length of the route bounds it.
    """
    outbox = store.outbox
    store.profile.drop(store.profile.size_bytes() - int(caps.profile_mb * BYTES_PER_MB))
    excess_bytes = outbox.journal_bytes() - int(caps.journal_mb * BYTES_PER_MB)
    for kind in reversed(NUMBERED_TOPICS):
        excess_bytes -= outbox.drop(kind, excess_bytes, delivered=True)
    drops: list[Callable[[int], int]] = [
        store.profile.drop,
        partial(outbox.drop, Topic.SEGMENTS, delivered=True),
        partial(outbox.drop, Topic.PROFILES, delivered=True),
        partial(outbox.drop, Topic.SEGMENTS, delivered=False),
        partial(outbox.drop, Topic.PROFILES, delivered=False),
        partial(outbox.drop, Topic.ALERTS, delivered=True),
        partial(outbox.drop, Topic.ALERTS, delivered=False),
    ]
    for drop in drops:
        # A message takes more room than its payload, so half steps keep this from dropping too much.
        while (excess_bytes := store.size_bytes - int(caps.max_mb * BYTES_PER_MB)) > 0:
            if not drop(excess_bytes // 2 + 1):
                break
