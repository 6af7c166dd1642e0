"""Places odometer distance on the route."""

from collections import Counter

import numpy as np

from permway.config.settings import Settings
from permway.measurement import Motion, Profile
from permway.memory import Draft
from permway.position.legs import Leg
from permway.position.route import Route
from permway.records import UNMAPPED_TRACK, Finding, Place, Recovery
from permway.samples import Floats


class Locator:
    def __init__(self, settings: Settings, route: Route | None, memory: Draft) -> None:
        self.refusals: Counter[str] = Counter()
        self._settings = settings
        self._settled_m = 0.0

    def push(self, motion: Motion, profile: Profile, halted: bool) -> list[Leg]:
        if not len(motion.distance_m) or motion.distance_m[-1] <= self._settled_m:
            return []
        knots = np.array([self._settled_m, motion.distance_m[-1]])
        self._settled_m = float(knots[1])
        return [
            Leg(
                track=UNMAPPED_TRACK,
                placement="unmapped",
                pass_number=0,
                direction=1,
                facing=1,
                distance_m=knots,
                chainage_m=knots,
                error_m=np.full(2, np.nan),
            )
        ]

    def finish(self) -> list[Leg]:
        return []

    def place_at(self, distance_m: float) -> Place:
        kmh = self._settings.line_speed_kmh
        return Place(
            track=UNMAPPED_TRACK,
            chainage_m=distance_m,
            placement="unmapped",
            line_speed_kmh=kmh or 160.0,
            line_speed_assumed=kmh is None,
        )

    def facing_at(self, distance_m: float) -> int:
        return 1

    def place_on(self, leg: Leg, chainage_m: float) -> Place:
        return self.place_at(chainage_m)

    def curvature_per_m(self, track: str, chainage_m: Floats) -> Floats:
        return np.full(len(chainage_m), np.nan)

    def take_equipment(self) -> list[Finding | Recovery]:
        return []
