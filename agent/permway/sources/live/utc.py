"""What to add to the monotonic clock for UTC. No I/O."""

from collections import deque
from datetime import UTC, datetime

# Earlier is a computer without a battery, or a receiver whose week number has rolled over.
EARLIEST_UTC_S = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
LATEST_UTC_S = datetime(2070, 1, 1, tzinfo=UTC).timestamp()
# Under a second, so that a corrected leap second counts as a step.
AGREEMENT_S = 0.9
CONFIRMING_S = 2.0
WINDOW_FIXES = 120
# Smaller changes are not passed on, so that results keep their order.
STEADY_S = 0.1


class GnssClock:
    """Follows a receiver's time. The promptest of the recent fixes sets the offset."""

    def __init__(self) -> None:
        self.offset_s: float | None = None
        self._offsets_s: deque[float] = deque(maxlen=WINDOW_FIXES)
        self._rival: tuple[float, float] | None = None

    def place(self, utc_s: float, arrival_s: float) -> float | None:
        """The monotonic time of a fix, or None for one whose time the others contradict."""
        offset_s = utc_s - arrival_s
        if self.offset_s is None or abs(offset_s - self.offset_s) > AGREEMENT_S:
            if self._rival is None or abs(offset_s - self._rival[1]) > AGREEMENT_S:
                self._rival = (arrival_s, offset_s)
            if arrival_s - self._rival[0] < CONFIRMING_S:
                return arrival_s if self.offset_s is None else None
            self._offsets_s.clear()
        self._rival = None
        self._offsets_s.append(offset_s)
        self.offset_s = max(self._offsets_s)
        return utc_s - self.offset_s


def utc_offset_s(
    now_s: float, gnss_offset_s: float | None, system_utc_s: float, previous_s: float | None
) -> float | None:
    """GNSS comes first, also in a tunnel, then the system clock, then what was known before."""
    for offset_s in (gnss_offset_s, system_utc_s - now_s):
        if offset_s is not None and EARLIEST_UTC_S < now_s + offset_s < LATEST_UTC_S:
            return previous_s if previous_s and abs(offset_s - previous_s) < STEADY_S else offset_s
    return previous_s
