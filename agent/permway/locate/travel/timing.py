"""What is assumed of the fixes' delay and the wheel's creep, and what is remembered of them between runs.

Many logs carry the receiver's own times, and many odometers are on a wheel that is not driven. So each is
either nil or spread over a usual range, at even odds. A filter starts from one normal distribution that spans
both cases. Each case is then one more observation of what it has found, and has these odds:

    odds = agreement with what was found / agreement with the start
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgpack
import numpy as np

from permway.memory import Draft
from permway.model.arrays import Floats

# No place is moved on an assumption alone. What is only assumed fades with this power of the share of the
# variance that is left, and so is gone once the data has halved it.
_FADING_POWER = 4
# A new estimate this far from the old one means that the logger has been changed.
_CONTRADICTING_SIGMAS = 3.5
# A vaguer delay comes from a nearly steady speed, where creep passes for it. One start from rest does better.
_VAGUEST_DELAY_S = 0.3
# Of the stored records.
_VERSION = 1
# A value is stored again once it has moved, or its error has shrunk, by this share of its error.
_SHARE_TO_KEEP = 0.3


class Belief(NamedTuple):
    """A normal distribution."""

    mean: float
    variance: float

    def combined(self, other: "Belief") -> "Belief":
        """With an independent estimate, whose variance may be infinite."""
        gain = self.variance / (self.variance + other.variance)
        return Belief(self.mean + gain * (other.mean - self.mean), self.variance * (1 - gain))

    def contradicts(self, other: "Belief") -> bool:
        """Whether the other differs by more than their errors allow, and is sure enough to say so."""
        if not other.variance < _VAGUEST_DELAY_S**2:
            return False
        return (self.mean - other.mean) ** 2 > _CONTRADICTING_SIGMAS**2 * (self.variance + other.variance)

    def beyond(self, wider: "Belief") -> "Belief":
        """The independent estimate that gives this belief when it is combined with a wider one."""
        variance = 1 / (1 / self.variance - 1 / wider.variance)
        return Belief(variance * (self.mean / self.variance - wider.mean / wider.variance), variance)

    def log_agreement(self, other: "Belief") -> float:
        """The log-density, but for a constant, that the two do not differ."""
        variance = self.variance + other.variance
        return -((self.mean - other.mean) ** 2 / variance + math.log(variance)) / 2


_NIL = Belief(0.0, 0.0)


class Assumption(NamedTuple):
    """A quantity that is as likely nil as not, and otherwise `usual`. `key` names its stored record."""

    key: str
    usual: Belief
    # For a filter. It lies near nil, so that the usual log is matched to the map where it is.
    start: Belief
    # One standard deviation of its change from run to run.
    change: float


# In seconds. Loggers stamp fixes 0.2 to 1 s late.
DELAY = Assumption("fix-delay", Belief(0.6, 0.25**2), Belief(0.15, 0.36**2), 0.08)
# As a share of the speed for each m/s². Driven and braked wheels creep by 0.5 to 3 %.
CREEP = Assumption("wheel-creep", Belief(0.016, 0.009**2), Belief(0.005, 0.012**2), 0.004)


def likeliest(mean: Floats, covariance: Floats, assumed: Sequence[Assumption]) -> tuple[Floats, Floats]:
    """The values to report (n,) and their mean squared error (n, n), from a filter that began at `start`.

    Each quantity splits every case in two: nil and usual. The others then follow by regression.
    """
    cases = [(0.0, mean, covariance)]
    for index, assumption in enumerate(assumed):
        split = []
        for log_odds, values, spread in cases:
            found = Belief(values.item(index), spread.item(index, index))
            for case in (_NIL, assumption.usual.beyond(assumption.start)):
                gain = spread[index] / (found.variance + case.variance)
                split.append(
                    (
                        log_odds + found.log_agreement(case) - assumption.start.log_agreement(case),
                        values + gain * (case.mean - found.mean),
                        spread - gain[:, None] * spread[index],
                    )
                )
        cases = split
    all_log_odds, means, covariances = map(np.array, zip(*cases, strict=True))
    odds = np.exp(all_log_odds - all_log_odds.max())
    chances = odds / odds.sum()
    assumed_variances = [each.start.variance for each in assumed]
    unlearnt = np.minimum(covariance.diagonal() / assumed_variances, 1) ** _FADING_POWER
    chosen = chances.dot(means) * (1 - unlearnt)
    misses = means - chosen
    return chosen, covariances.T.dot(chances) + (misses.T * chances).dot(misses)


class Remembered:
    """One vehicle's record of a quantity. `at_start` is what to believe when a journey begins."""

    def __init__(self, assumed: Assumption, memory: Draft, vehicle_id: str) -> None:
        self._memory, self._key = memory, f"{assumed.key}/{vehicle_id}"
        self.at_start = assumed.start
        record = memory.get("learnt", self._key)
        if record and (fields := msgpack.unpackb(record))[0] == _VERSION:
            self.at_start = Belief(fields[1], min(fields[2] + assumed.change**2, assumed.start.variance))
        self._kept, self._least_error = self.at_start, assumed.change

    def keep(self, found: Belief) -> None:
        """Store what has been found, if it is news."""
        error, kept_error = math.sqrt(found.variance), math.sqrt(self._kept.variance)
        news = max(abs(found.mean - self._kept.mean), kept_error - error)
        if news > _SHARE_TO_KEEP * max(kept_error, self._least_error):
            self._kept = found
            self._memory.put("learnt", self._key, msgpack.packb([_VERSION, *found]))
