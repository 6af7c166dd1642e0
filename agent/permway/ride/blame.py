"""Decides whether ride exceedances belong to a place on the track, or follow the vehicle along it.

A rough ride is held back until it either calms, and so was the track's, or has lasted too far for that.
"""

from dataclasses import replace
from typing import NamedTuple

from permway.records import Finding, Recovery, Verdict

# A section below this share of all its limits is calm.
_CALM_SHARE = 0.5
_CALM_ENDS_M = 200.0
_FOLLOWS_M = 1000.0
_FOLLOWS_SECTIONS = 3
_LONGEST_HOLD_M = 3000.0
_RECOVERY_M = 3000.0
# Slow running shows nothing. This is the least speed that counts when the fault's own is not known.
_RECOVERY_KMH = 50.0
# A jolt this many times worse than the faulty vehicle's own worst is still the track's.
_STANDS_OUT = 2.0

HUNTING = "vehicle_hunting"
ROUGH_RIDE = "vehicle_ride"


class Passage(NamedTuple):
    """One section's dynamic exceedances, and its largest value as a share of that value's limit."""

    findings: list[Finding]
    share: float
    time_s: float
    length_m: float
    speed_kmh: float


def _share(finding: Finding) -> float:
    return (finding.value or 0.0) / (finding.limit or 1.0)


class Blame:
    def __init__(self) -> None:
        self._held: list[Passage] = []
        self._held_m = self._calm_m = self._proven_m = 0.0
        self._fault: str | None = None
        self._worst_share = 0.0
        self._fault_kmh = _RECOVERY_KMH

    def judge(self, passage: Passage) -> list[Verdict]:
        calm = passage.share < _CALM_SHARE
        self._calm_m = self._calm_m + passage.length_m if calm else 0.0
        if not calm:
            self._proven_m = 0.0
        elif passage.speed_kmh >= 0.9 * self._fault_kmh:
            self._proven_m += passage.length_m
        if self._proven_m >= _RECOVERY_M:
            self._fault, self._proven_m, self._fault_kmh = None, 0.0, _RECOVERY_KMH
            # Also without a fault here, because its alert may date from before a restart.
            return [Recovery(kind=kind, time_s=passage.time_s) for kind in (HUNTING, ROUGH_RIDE)]

        hunting = [finding for finding in passage.findings if finding.kind == HUNTING]
        if hunting and self._fault != HUNTING:
            return self._blame_vehicle(hunting[0], [passage])
        if self._fault:
            if passage.share <= _STANDS_OUT * self._worst_share or hunting:
                self._worst_share = max(self._worst_share, passage.share)
                return []
            return list(passage.findings)
        if passage.findings:
            self._held.append(passage)
        self._held_m += passage.length_m if self._held else 0.0
        if passage.findings and self._held_m >= _FOLLOWS_M and len(self._held) >= _FOLLOWS_SECTIONS:
            worst = max((finding for held in self._held for finding in held.findings), key=_share)
            detail = f"{worst.kind} and the like have followed the vehicle for {self._held_m:.0f} m"
            return self._blame_vehicle(replace(worst, kind=ROUGH_RIDE, detail=detail), self._held)
        return self.release() if self._calm_m >= _CALM_ENDS_M or self._held_m >= _LONGEST_HOLD_M else []

    def release(self) -> list[Verdict]:
        """Give the track the blame for what is held."""
        held, self._held, self._held_m = self._held, [], 0.0
        return [finding for passage in held for finding in passage.findings]

    def _blame_vehicle(self, finding: Finding, passages: list[Passage]) -> list[Verdict]:
        self._fault = finding.kind
        self._worst_share = max(passage.share for passage in passages)
        self._fault_kmh = min(passage.speed_kmh for passage in passages)
        self.release()
        return [replace(finding, length_m=None)]
