"""What goes first when the store is over its budget."""

from collections.abc import Callable
from functools import partial

from permway.config.service import BYTES_PER_MB, Storage
from permway.store.outbox import Outbox
from permway.store.store import Store
from permway.uplink.messages import NUMBERED_TOPICS, Topic

# The last 8 km, from which the traces of new alerts are made. A small store keeps a share of its cap.
_NEWEST_PROFILE_MB, _NEWEST_PROFILE_SHARE = 1.0, 1 / 8


def enforce(store: Store, caps: Storage) -> None:
    """Drop and count the oldest of what is worth least. Call it inside a transaction.

    The pipeline's memory is never dropped: the length of the route bounds it.
    """
    outbox, profile = store.outbox, store.profile
    profile.drop(profile.size_bytes() - int(caps.profile_mb * BYTES_PER_MB))
    _trim_journal(outbox, int(caps.journal_mb * BYTES_PER_MB))
    newest_bytes = int(min(_NEWEST_PROFILE_MB, _NEWEST_PROFILE_SHARE * caps.max_mb) * BYTES_PER_MB)
    drops: list[Callable[[int], int]] = [
        lambda wanted_bytes: profile.drop(min(wanted_bytes, profile.size_bytes() - newest_bytes)),
        partial(outbox.drop, Topic.SEGMENTS, delivered=True),
        partial(outbox.drop, Topic.PROFILES, delivered=True),
        partial(outbox.drop, Topic.SEGMENTS, delivered=False),
        partial(outbox.drop, Topic.PROFILES, delivered=False),
        profile.drop,
        partial(outbox.drop, Topic.ALERTS, delivered=True),
        partial(outbox.drop, Topic.ALERTS, delivered=False),
    ]
    for drop in drops:
        # A message takes more room than its payload, so half steps keep this from dropping too much.
        while (excess_bytes := store.size_bytes - int(caps.max_mb * BYTES_PER_MB)) > 0:
            if not drop(excess_bytes // 2 + 1):
                break


def _trim_journal(outbox: Outbox, cap_bytes: int) -> None:
    held_bytes = {kind: outbox.journal_bytes(kind) for kind in NUMBERED_TOPICS}
    excess_bytes = sum(held_bytes.values()) - cap_bytes
    # Left to outlast all segments, months of traces would leave no segment that could be resent.
    beyond_half_bytes = held_bytes[Topic.PROFILES] - cap_bytes // 2
    excess_bytes -= outbox.drop(Topic.PROFILES, min(excess_bytes, beyond_half_bytes), delivered=True)
    for kind in reversed(NUMBERED_TOPICS):
        excess_bytes -= outbox.drop(kind, excess_bytes, delivered=True)
