"""Runs the first stage: frames the samples, checks the sensors and hands the frames to each estimator."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

import numpy as np

from permway.config.settings import Settings
from permway.dsp.window import TimeQueue, last_true
from permway.measure.frames.framer import Framer
from permway.measure.health.monitor import Checked, SensorMonitor
from permway.measure.level.estimator import LevelEstimator
from permway.measure.noise import NoiseMeter
from permway.measure.readings import ReadingsByDistance
from permway.measure.records import CheckedFrames, Estimator, FrameBatch, FrameMotion, Passband
from permway.measure.ride_signals import RideEstimator
from permway.measure.scale.gate import ScaleGate
from permway.measure.shocks.wheelsets import WheelsetShocks
from permway.measure.surface.wavelengths import SurfaceMeter
from permway.measure.tilt import TiltMeter
from permway.model.arrays import Floats
from permway.model.measurement import FRAME_S, Fixes, Measurement, Motion, Peak
from permway.model.records import Finding, Recovery
from permway.model.samples import Block

# They run after `LevelEstimator`, whose profile carries their readings.
ESTIMATORS: tuple[Callable[[Settings, list[str]], Estimator], ...] = (
    # Those of level and blows are made apart, since they work on each wheelset.
    RideEstimator,
)

_HALT_FRAMES = 4  # a second without moving is a stop
# A peak is placed once the train is this far past it, so that its place does not depend on the blocks.
_PLACING_M = 50.0
# A step costs much the same whatever its size, so frames wait while no alert can be waiting for them.
_MOST_WAITING_FRAMES = 6
_SPEED_MARGIN_MPS = 1.5  # more than a train gains in that time


class Measurer:
    """Blocks in, measurements out. It needs no earlier run, so journeys can be measured in parallel."""

    def __init__(self, settings: Settings, channels: Collection[str]) -> None:
        self._framer = Framer(settings, channels)
        self._channels = self._framer.channels
        self._sensors = list(map(settings.channel, self._channels))
        self._monitor = SensorMonitor(settings, self._channels)
        self._scale = ScaleGate(settings, channels, self._channels)
        self._level = LevelEstimator(settings, self._channels)
        shocks = WheelsetShocks(settings, self._channels, self._level.behind_m)
        others = [make(settings, self._channels) for make in ESTIMATORS]
        self._estimators: list[Estimator] = [self._level, shocks, *others]
        self._noise, self._tilt = NoiseMeter(settings, self._channels), TiltMeter(self._channels)
        self._readings = ReadingsByDistance()
        self._surface = SurfaceMeter(self._channels)
        self._fixes = TimeQueue(Fixes.none())
        self._equipment: list[Finding | Recovery] = []
        self._peaks: list[Peak] = []
        self._refusals: Counter[str] = Counter()
        self._still_frames = _HALT_FRAMES
        self._utc_offset_s: float | None = None
        self._flat_to_hz: Floats = np.zeros(0)
        self._waiting: Checked | None = None
        self._frames_until_due, self._speed_mps = 1, 0.0

    @property
    def lacking_s(self) -> float:
        """How much more of the stream it takes until a step is due."""
        return self._framer.lacking_s + FRAME_S * (self._frames_until_due - 1)

    def feed(self, block: Block) -> list[Measurement]:
        """The measurements that this block completes."""
        return self.measure(self._framer.feed(block))

    def finish(self) -> list[Measurement]:
        """All that was still waiting, at the end of the journey."""
        measurements = self.measure(self._framer.finish())
        checked, news = self._scale.push(None, *self._monitor.push(None, self._refusals))
        self._equipment += news
        if checked := checked.after(self._waiting) if checked else self._waiting:
            measurements.append(self._measure(checked, halted=True, last=True))
        return measurements

    def measure(self, batches: Iterable[FrameBatch]) -> list[Measurement]:
        """As `feed`, from the frames of a `Framer` that runs elsewhere. A measurement ends at each halt."""
        measurements = []
        for batch in batches:
            if len(batch.fixes):
                self._fixes.add(batch.fixes)
            self._surface.add(batch)
            self._flat_to_hz, self._utc_offset_s = batch.flat_to_hz, batch.utc_offset_s
            self._refusals.update(batch.refusals)
            checked, news = self._scale.push(batch, *self._monitor.push(batch, self._refusals))
            self._equipment += batch.equipment + news
            if checked is None:
                continue
            count = len(checked.table)
            self._speed_mps = float(checked.table.motion.end_mps[-1])
            halts = self._halts(checked.table.motion) | ({count} if batch.broken_off else set())
            stops = sorted(halts | {count})
            for start, stop in zip([0, *stops[:-1]], stops, strict=True):
                self._waiting = waiting = checked.part(start, stop).after(self._waiting)
                if stop in halts or self._spare_frames(waiting.table.motion) <= 0:
                    broken_off = batch.broken_off and stop == count
                    measurements.append(self._measure(waiting, stop in halts, broken_off))
                    self._waiting = waiting.part(0, 0)
            if self._waiting is not None:
                self._frames_until_due = max(self._spare_frames(self._waiting.table.motion), 1)
        return measurements

    def _halts(self, motion: FrameMotion) -> set[int]:
        """After how many of these frames the train has just come to a stop."""
        latest = last_true(motion.end_m > motion.start_m)
        still_frames = np.arange(len(motion)) - np.where(latest < 0, -1 - self._still_frames, latest)
        self._still_frames = int(still_frames[-1])
        return set((np.flatnonzero(still_frames == _HALT_FRAMES) + 1).tolist())

    def _spare_frames(self, waiting: FrameMotion) -> int:
        """How many more frames may join those that wait, before a peak could come of them."""
        waiting_m = float(waiting.end_m[-1] - waiting.start_m[0]) if len(waiting) else 0.0
        spare_m = self._level.clear_for_m - waiting_m
        if self._equipment or self._peaks or spare_m < 0:
            return 0
        frame_m = (self._speed_mps + _SPEED_MARGIN_MPS) * FRAME_S
        return min(int(spare_m / frame_m) + 1, _MOST_WAITING_FRAMES - len(waiting))

    def _band_hz(self) -> dict[str, Passband]:
        return {
            name: Passband(sensor.low_corner_hz, min(flat_hz, sensor.high_corner_hz or flat_hz))
            for name, sensor, flat_hz in zip(
                self._channels, self._sensors, self._flat_to_hz.tolist(), strict=True
            )
        }

    def _measure(
        self, checked: Checked, halted: bool, broken_off: bool = False, last: bool = False
    ) -> Measurement:
        table, motion = checked.table, checked.table.motion
        gravity_share, tilt_news = self._tilt.push(motion, table.soundness)
        frames = CheckedFrames(
            channels=self._channels,
            motion=motion,
            raw=table.raw,
            soundness=table.soundness,
            noise=self._noise.push(motion, table.soundness),
            gravity_share=gravity_share,
            samples=checked.samples,
            band_hz=self._band_hz(),
            halted=halted,
            broken_off=broken_off,
            last=last,
        )
        estimates = [estimator.push(frames) for estimator in self._estimators]
        profile = next(each.profile for each in estimates if each.profile)
        self._readings.add(
            motion, {name: values for each in estimates for name, values in each.readings.items()}
        )
        self._readings.fill(profile)

        until_s = np.inf if last else motion.end_s[-1]
        placed_m = np.inf if halted or motion.end_mps[-1] == 0 else motion.end_m[-1] - _PLACING_M
        peaks = self._peaks + [peak for each in estimates for peak in each.peaks]
        equipment = self._equipment + tilt_news + [news for each in estimates for news in each.equipment]
        self._peaks = [peak for peak in peaks if peak.distance_m > placed_m]
        self._equipment = [news for news in equipment if news.time_s > until_s]
        refusals = +self._refusals
        self._refusals.clear()
        return Measurement(
            motion=self._motion(frames, self._fixes.take(until_s)),
            profile=profile,
            ride=next(each.ride for each in estimates if each.ride),
            peaks=sorted(
                (peak for peak in peaks if peak.distance_m <= placed_m), key=lambda peak: peak.distance_m
            ),
            equipment=sorted(
                (news for news in equipment if news.time_s <= until_s), key=lambda news: news.time_s
            ),
            halted=halted,
            utc_offset_s=self._utc_offset_s,
            noise=self._noise.floors,
            refusals=refusals,
            surface=self._surface.push(frames),
            sprung=self._level.sprung,
            last=last,
        )

    def _motion(self, frames: CheckedFrames, fixes: Fixes) -> Motion:
        motion = frames.motion
        yaw_rate: Floats = np.full(len(motion), np.nan)
        if "yaw_rate" in self._channels:
            row = self._channels.index("yaw_rate")
            yaw_rate = np.where(frames.soundness.refused[row], yaw_rate, frames.soundness.mean[row])
        return Motion(motion.end_s, motion.end_m, motion.speed_mps, motion.distance_error_m, yaw_rate, fixes)
