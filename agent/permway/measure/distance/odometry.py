"""Distance travelled, from the best source of speed at each moment. It looks only at the past."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from permway.config.settings import Settings
from permway.dsp.window import Past, TimeQueue, last_true, lasts
from permway.measure.distance.correction import SpeedCorrector
from permway.measure.distance.speed import FASTEST_MPS, GNSS_POSITIONS, GNSS_SPEED, ODOMETER, SpeedTracker
from permway.measure.health.episodes import Episodes
from permway.measure.records import FrameMotion
from permway.model.arrays import ArrayRecord, Bools, Floats, Ints
from permway.model.earth import offsets_m
from permway.model.measurement import FRAME_S, Fixes
from permway.model.records import Finding, Recovery
from permway.model.samples import Series
from permway.model.sensors import SLOW_CHANNELS

# A better source is preferred while its last reading is this young: two missed GNSS updates.
_FRESH_S = 2.5
# After this long without a reading, a train could be 3 m/s off, so the speed counts as unknown.
_KNOWN_S = 6.0
_RECKONING_S = 300.0  # distance is still reckoned at the last speed, as through a long tunnel
_WORST_FIX_M = 100.0  # a fix less accurate than this comes from a cell mast, and gives no speed
_CHORD_S = 3.0  # over this time, a fix's scatter of 1 m is an error of 0.5 m/s
_CLEARLY_MOVING_MPS = 5.0  # more than a standing receiver's wander
_CRAWLING_MPS = 2.0  # pulse odometers still count at this speed
# An odometer contradicts GNSS if they differ by this much, which is more than wear and GNSS lag give.
_APART_MPS, _APART_SHARE = 3.0, 0.2
_LONGEST_STEADY_S = 3.0  # a working odometer's last digit changes sooner
_FROZEN_FRAMES = 28  # 7 s, longer than a jump of the fix lasts
_HISTORY_FRAMES = 40  # for fixes that arrive late
_RECOVERY_FRAMES = round(30 / FRAME_S)


@dataclass
class _SpeedReadings(ArrayRecord):
    time_s: Floats
    valid_s: Floats  # when this value first appeared
    speed_mps: Floats


def _last_by(time_s: Floats, ends_s: Floats) -> Ints:
    """The index of the last of the times up to each end, each only once."""
    counts = np.concatenate([[0], time_s.searchsorted(ends_s, "right")])
    return np.asarray(counts[1:][counts[1:] > counts[:-1]] - 1)


class _SpeedColumn:
    """Thins a speed channel to one reading per frame, with the time at which its value first appeared."""

    def __init__(self, gain: float = 1.0, offset_mps: float = 0.0) -> None:
        self._gain, self._offset_mps = gain, offset_mps
        self._queue = TimeQueue(_SpeedReadings(*np.zeros((3, 0))))
        self._last_mps, self._valid_s = np.nan, 0.0

    def add(self, time_s: Floats, speed_mps: Floats, origin_s: float) -> None:
        if not (usable := np.abs(speed_mps) < FASTEST_MPS / abs(self._gain)).all():
            time_s, speed_mps = time_s[usable], speed_mps[usable]
        if not len(time_s):
            return
        changes = np.flatnonzero(speed_mps[1:] != speed_mps[:-1]) + 1
        first_s = self._valid_s if speed_mps[0] == self._last_mps else time_s[0]
        changes_s = np.concatenate([[first_s], time_s[changes]])
        first_frame, last_frame = (time_s[[0, -1]] - origin_s) // FRAME_S
        kept: Ints = np.arange(len(time_s))
        if last_frame - first_frame < len(time_s):
            ends_s = origin_s + np.arange(first_frame, last_frame + 2) * FRAME_S
            kept = _last_by(time_s, ends_s)
        valid_s = changes_s[np.searchsorted(changes, kept, "right")]
        self._last_mps, self._valid_s = speed_mps[-1], changes_s[-1]
        calibrated_mps = speed_mps[kept].astype(np.float64) * self._gain + self._offset_mps
        self._queue.add(_SpeedReadings(time_s[kept], valid_s, calibrated_mps))

    def readings(self, ends_s: Floats) -> tuple[Floats, Floats, Floats]:
        rows = self._queue.take(ends_s[-1])
        kept = _last_by(rows.time_s, ends_s)
        return rows.time_s[kept], rows.valid_s[kept], rows.speed_mps[kept]


class Odometry:
    """Takes the odometer, else GNSS speed, else GNSS positions, and integrates the speed frame by frame."""

    def __init__(self, settings: Settings, channels: Collection[str]) -> None:
        sensor = settings.channel("speed")
        columns = {
            "speed": _SpeedColumn(sensor.gain, sensor.shift),
            "gnss_speed": _SpeedColumn(),
        }
        self._columns = {name: column for name, column in columns.items() if name in channels}
        traits = {"speed": ODOMETER, "gnss_speed": GNSS_SPEED, "lat": GNSS_POSITIONS}
        self._trackers = {name: SpeedTracker(traits[name]) for name in traits if name in channels}
        self._corrector = SpeedCorrector(settings, channels)
        # What `add` reads.
        self.channels = (*SLOW_CHANNELS, *self._corrector.channels)
        self._fixes = TimeQueue(Fixes.none())
        self._chord_fixes = Fixes.none()
        self._last_position = (np.nan, np.nan)
        self._episodes = Episodes("speed", ["sensor_odometer"], _RECOVERY_FRAMES)
        self._time_s: Floats = np.zeros(0)
        self._distance_m: Floats = np.zeros(1)
        self._speed_mps: float | None = None
        self._distance_error_m = 0.0
        self._disagreement, self._movement = Past(_FROZEN_FRAMES), Past(_FROZEN_FRAMES, 1)
        self._frozen_s = np.nan

    def add(self, series: Series, origin_s: float) -> None:
        """Queue a series' speeds, fixes and `body_x`. Frames are counted from `origin_s`."""
        self._corrector.add(series, origin_s)
        for name, column in self._columns.items():
            if name in series.channels:
                column.add(series.time_s, series.channels[name], origin_s)
        if "lat" not in series.channels or "lon" not in series.channels:
            return
        rows = np.flatnonzero(series.channels["lat"] == series.channels["lat"])
        lat, lon = series.channels["lat"][rows], series.channels["lon"][rows]
        # A logger may repeat the last fix on every row, and a receiver reports 0, 0 for none.
        earlier_lat, earlier_lon = (
            np.append(self._last_position[0], lat),
            np.append(self._last_position[1], lon),
        )
        self._last_position = earlier_lat[-1], earlier_lon[-1]
        new = ((lat != earlier_lat[:-1]) | (lon != earlier_lon[:-1])) & ((lat != 0) | (lon != 0))
        rows = rows[new & (np.abs(lat) <= 90) & (np.abs(lon) <= 360)]
        accuracy_m = series.channels.get("gnss_accuracy", np.broadcast_to(np.nan, series.time_s.shape))
        if len(rows):
            lat, lon = series.channels["lat"][rows], series.channels["lon"][rows]
            self._fixes.add(Fixes.received(series.time_s[rows], lat, lon, accuracy_m[rows]))

    def _chord_speeds(self, fixes: Fixes) -> tuple[Floats, Floats, Floats]:
        """Speeds over a few seconds, since from one fix to the next the noise would swamp them."""
        usable = ~(fixes.accuracy_m > _WORST_FIX_M)
        if not (count := int(usable.sum())):
            return np.zeros(0), np.zeros(0), np.zeros(0)
        known = self._chord_fixes.followed_by(fixes.each(lambda values: values[usable]))
        time_s, lat, lon = known.time_s, known.lat, known.lon
        starts = np.searchsorted(time_s, time_s - _CHORD_S + 0.05) - 1
        self._chord_fixes = known.cut(max(starts[-1], 0), None)
        end = np.arange(len(time_s) - count, len(time_s))
        end = end[(starts[end] >= 0) & (time_s[end] - time_s[starts[end]] < 4 * _CHORD_S)]
        start = starts[end]
        lon = np.unwrap(lon, period=360)
        chord_m = np.hypot(*offsets_m(lon[start], lat[start], lon[end], lat[end]))
        speed_mps = chord_m / (time_s[end] - time_s[start])
        possible = speed_mps < FASTEST_MPS
        return time_s[end][possible], (time_s[end] + time_s[start])[possible] / 2, speed_mps[possible]

    def advance(
        self, ends_s: Floats, refusals: Counter[str]
    ) -> tuple[FrameMotion, Fixes, list[Finding | Recovery]]:
        """The motion through the frames that end at these times."""
        fixes = self._fixes.take(ends_s[-1])
        speed_mps, error_mps = np.zeros((2, len(ends_s)))
        age_s, contested = np.full(len(ends_s), np.inf), np.zeros(len(ends_s), bool)
        by_odometer = contested
        equipment: list[Finding | Recovery] = []
        # From the worst source to the best, each taking over where it is fresh.
        for name, tracker in reversed(self._trackers.items()):
            readings = (
                self._columns[name].readings(ends_s) if name in self._columns else self._chord_speeds(fixes)
            )
            own_mps, own_age_s, own_error_mps, changed_s, refused = tracker.track(*readings, ends_s)
            better = (own_age_s <= np.maximum(age_s, _FRESH_S)) & (own_age_s < np.inf)
            if name == "gnss_speed":
                self._corrector.add_gnss_speeds(*readings)
            if name == "speed":
                # A speed that is only carried forward, past fixes that were refused, proves nothing.
                witness_mps = np.where((age_s < _KNOWN_S) & ~contested, speed_mps, np.nan)
                unusable, failed = self._check_odometer(ends_s, own_mps, own_age_s, changed_s, witness_mps)
                by_odometer = better = better & ~unusable
                equipment = self._episodes.update(ends_s, failed[None], better & (np.abs(own_mps) > 1))
            speed_mps, age_s = np.where(better, own_mps, speed_mps), np.where(better, own_age_s, age_s)
            error_mps = np.where(better, own_error_mps, error_mps)
            contested = np.where(better, refused > 0, contested)
            refusals[f"{'gnss_position' if name == 'lat' else name}_implausible"] += tracker.take_rejected()
        speed_mps[age_s > _RECKONING_S] = 0.0
        sound = (age_s < _FRESH_S) & ~contested
        speed_mps[:], scale, calibration = self._corrector.corrected(
            ends_s, speed_mps, by_odometer, sound, fixes
        )
        before_mps = abs(speed_mps[0]) if self._speed_mps is None else self._speed_mps
        edge_mps = np.concatenate([[before_mps], np.abs(speed_mps)])
        distance_m = np.cumsum(
            np.append(self._distance_m[-1], (edge_mps[1:] + edge_mps[:-1]) * (FRAME_S / 2))
        )
        distance_error_m = self._distance_error_m + np.cumsum(
            np.where(speed_mps != 0, error_mps * FRAME_S, 0)
        )
        history_s = np.concatenate([self._time_s if len(self._time_s) else [ends_s[0] - FRAME_S], ends_s])
        history_m = np.concatenate([self._distance_m, distance_m[1:]])
        self._time_s, self._distance_m = history_s[-_HISTORY_FRAMES:], history_m[-_HISTORY_FRAMES:]
        self._speed_mps, self._distance_error_m = edge_mps[-1], distance_error_m[-1]
        motion = FrameMotion(
            end_s=ends_s,
            start_m=distance_m[:-1],
            end_m=distance_m[1:],
            start_mps=edge_mps[:-1],
            end_mps=edge_mps[1:],
            speed_mps=np.where(age_s < _KNOWN_S, speed_mps, np.nan),
            distance_error_m=distance_error_m,
            scale=scale,
        )
        if len(fixes):
            fixes = replace(
                fixes,
                distance_m=np.interp(fixes.time_s, history_s, history_m),
                speed_mps=motion.end_mps[np.searchsorted(ends_s, fixes.time_s)],
                calibration=calibration,
            )
        return motion, fixes, equipment

    def _check_odometer(
        self, ends_s: Floats, own_mps: Floats, age_s: Floats, changed_s: Floats, gnss_mps: Floats
    ) -> tuple[Bools, Bools]:
        """Frames in which the odometer is not to be used, and those in which it has certainly failed."""
        apart = np.abs(np.abs(own_mps) - gnss_mps) > np.maximum(_APART_MPS, _APART_SHARE * np.abs(own_mps))
        # A jump of the fix can look like movement, so the movement or the disagreement must last.
        # The run up to a stop does not count, where the odometer has followed the train down to a crawl.
        crawls = (own_mps != 0) & (np.abs(own_mps) < _CRAWLING_MPS) & (age_s < _FRESH_S)
        moves = lasts(self._movement.before((gnss_mps > 0) & ~crawls), _FROZEN_FRAMES + 1)[_FROZEN_FRAMES:]
        stands = (own_mps == 0) & (gnss_mps > _CLEARLY_MOVING_MPS) & moves
        apart = self._disagreement.before(apart & (ends_s - changed_s > _LONGEST_STEADY_S))
        frozen = lasts(apart, _FROZEN_FRAMES + 1)[_FROZEN_FRAMES:]
        # It stays frozen until its value changes, also where no fix contradicts it.
        frozen_s = np.append(self._frozen_s, changed_s)[last_true(np.append(True, frozen))][1:]
        self._frozen_s, frozen = frozen_s[-1], frozen_s == changed_s
        silent = (age_s > _KNOWN_S) & (gnss_mps > 2 * _CLEARLY_MOVING_MPS)
        return frozen | stands, frozen | silent

    def skip(self, seconds: float) -> None:
        """After a break in the data, the train may be anywhere that it could have reached."""
        self._distance_error_m += seconds * _CLEARLY_MOVING_MPS
