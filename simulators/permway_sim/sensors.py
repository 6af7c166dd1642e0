"""Real sensors: what accelerometers, an odometer and a GNSS receiver make of the true motion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import fft

from permway_sim.network import Itinerary
from permway_sim.plan import GRAVITY_MPS2, degrees_per_m
from permway_sim.timetable import Timetable
from permway_sim.track import Track
from permway_sim.waves import Array

AXLE_CHANNELS = ("axle_left_z", "axle_right_z")
GNSS_CHANNELS = ("lat", "lon", "gnss_speed", "gnss_accuracy")
STANDARD_CHANNELS = (
    "speed",
    *AXLE_CHANNELS,
    "axle_y",
    "bogie_z",
    "bogie_y",
    "body_z",
    "body_y",
    "lat",
    "lon",
)

_MICRO_G = 1e-6 * GRAVITY_MPS2
_VIBRATION_SPEED_MPS = 35.0
_VIBRATION_BAND_HZ = 40.0, 1500.0
_DRIFT_TIME_S = 300.0


@dataclass(frozen=True)
class _Grade:
    """In the channel's SI unit: densities per √Hz of noise and of vibration at 35 m/s, and typical bias."""

    noise: float
    vibration: float
    bias: float


_GRADES = {
    "axle_left_z": _Grade(100 * _MICRO_G, 0.53, 0.05),
    "axle_right_z": _Grade(100 * _MICRO_G, 0.53, 0.05),
    "axle_y": _Grade(100 * _MICRO_G, 0.26, 0.02),
    "bogie_z": _Grade(40 * _MICRO_G, 0.044, 0.05),
    "bogie_y": _Grade(40 * _MICRO_G, 0.022, 0.02),
    "body_x": _Grade(25 * _MICRO_G, 0.0022, 0.02),
    "body_y": _Grade(25 * _MICRO_G, 0.0022, 0.02),
    "body_z": _Grade(25 * _MICRO_G, 0.0022, 0.05),
    "yaw_rate": _Grade(1e-4, 1e-4, 3e-4),
    "force_left_y": _Grade(10.0, 50.0, 100.0),
    "force_right_y": _Grade(10.0, 50.0, 100.0),
}
ALL_CHANNELS = ("speed", *_GRADES, *GNSS_CHANNELS)


@dataclass(frozen=True)
class Slip:
    """The odometer's wheel turns too fast by `share` for a while; a negative share is a slide."""

    start_s: float
    end_s: float
    share: float = 0.2


@dataclass(frozen=True)
class Odometer:
    """Reads `scale` times the speed. If `signed`, it is negative while the vehicle runs rear first."""

    scale: float = 1.0
    rate_hz: float = 20.0
    step_mps: float = 0.01
    signed: bool = False
    slips: Sequence[Slip] = ()

    def read(self, timetable: Timetable, time_s: Array) -> Array:
        report = (time_s * self.rate_hz + 1e-9).astype(np.intp)
        report_s = np.arange(report[-1] + 1) / self.rate_hz
        speed = timetable.motion(report_s)[1] * timetable.facing * self.scale
        for slip in self.slips:
            edge_s = np.minimum(report_s - slip.start_s, slip.end_s - report_s)
            speed *= 1 + slip.share * np.clip(edge_s / 0.5, 0, 1)
        speed = np.round((speed if self.signed else np.abs(speed)) / self.step_mps) * self.step_mps
        return np.asarray(speed, np.float32)[report]


@dataclass(frozen=True)
class Gnss:
    """`wander_m` is one standard deviation on each axis. There is no fix in tunnels or dropouts.

    `spike_share` of the fixes are 30 to 300 m out, with a wild speed. Dropouts are times of the log.
    """

    wander_m: float = 3.0
    wander_time_s: float = 60.0
    rate_hz: float = 1.0
    spike_share: float = 0.0
    dropouts_s: Sequence[tuple[float, float]] = ()
    antenna_ahead_m: float = 0.0

    def read(
        self, line: Track | Itinerary, timetable: Timetable, time_s: Array, rng: np.random.Generator
    ) -> tuple[Array, dict[str, Array]]:
        """The samples that have a fix, and each channel's values there."""
        samples = np.searchsorted(time_s, np.arange(0, time_s[-1], 1 / self.rate_hz) - 1e-9)
        fix_s, count = time_s[samples], len(samples)
        chainage_m, speed, _ = timetable.motion(fix_s)
        chainage_m += timetable.facing * self.antenna_ahead_m
        error_m = np.array([_wander(count, self.wander_time_s * self.rate_hz, rng) for _ in range(2)])
        error_m = self.wander_m * (error_m + 0.1 * rng.standard_normal((2, count)))
        spiked = rng.random(count) < self.spike_share
        bearing = rng.uniform(0, 2 * np.pi, count)
        error_m += spiked * rng.uniform(30, 300, count) * np.array([np.cos(bearing), np.sin(bearing)])
        lat, lon, _ = line.pose(chainage_m)
        north, east = degrees_per_m(lat)
        values = {
            "lat": lat + error_m[0] * north,
            "lon": lon + error_m[1] * east,
            "gnss_speed": np.abs(speed + rng.normal(0, 0.05, count) + spiked * rng.uniform(-30, 30, count)),
            "gnss_accuracy": np.full(count, max(self.wander_m, 0.1)),
        }
        seen = np.ones(count, bool)
        for where, spans in ((chainage_m, line.tunnels), (fix_s, self.dropouts_s)):
            for first, last in spans:
                seen &= (where < first) | (where >= last)
        return samples[seen], {name: column[seen] for name, column in values.items()}


@dataclass(frozen=True)
class Sensors:
    """What is fitted. `noise`, `vibration` and `bias` scale the usual amounts, and zero turns one off.

    `noise_ug_per_rthz` sets a sensor's noise outright; `ac_corner_hz` gives it a first-order high-pass.
    """

    rate_hz: float = 500.0
    channels: Sequence[str] = STANDARD_CHANNELS
    gravity: bool = True
    noise: float = 1.0
    vibration: float = 1.0
    bias: float = 1.0
    noise_ug_per_rthz: Mapping[str, float] = field(default_factory=dict)
    ac_corner_hz: Mapping[str, float] = field(default_factory=dict)
    odometer: Odometer = Odometer()
    gnss: Gnss = Gnss()

    def __post_init__(self) -> None:
        for name in {*self.channels, *self.noise_ug_per_rthz, *self.ac_corner_hz} - set(ALL_CHANNELS):
            raise ValueError(f"'{name}' is not a channel; choose from {', '.join(ALL_CHANNELS)}")


class Digitiser:
    """Turns spectra into one period of samples, behind a filter that is flat to 0.4 of the rate."""

    def __init__(self, sensors: Sensors, speed_mps: Array) -> None:
        self._sensors, self._size = sensors, len(speed_mps)
        self._frequency_hz = np.fft.rfftfreq(self._size, 1 / sensors.rate_hz).astype(np.float32)
        self._anti_alias = (
            np.sin(np.pi / 2 * np.clip(5 - 10 * self._frequency_hz / sensors.rate_hz, 0, 1)) ** 2
        )
        low_hz, high_hz = _VIBRATION_BAND_HZ
        rising = (self._frequency_hz / low_hz) ** 8
        gain = np.sqrt(rising / (1 + rising) / (1 + (self._frequency_hz / high_hz) ** 4))
        self._vibration_gain = gain * self._anti_alias * float(np.sqrt(sensors.rate_hz / self._size) / 2)
        self._vibration_level = (np.abs(speed_mps) * sensors.vibration / _VIBRATION_SPEED_MPS).astype(
            np.float32
        )

    def read(self, channel: str, spectrum: Array, rng: np.random.Generator) -> Array:
        sensors, grade, size = self._sensors, _GRADES[channel], self._size
        bins = min(len(spectrum), len(self._frequency_hz))
        spectrum = spectrum[:bins] * self._anti_alias[:bins]
        if corner_hz := sensors.ac_corner_hz.get(channel):
            spectrum *= 1j * self._frequency_hz[:bins] / (1j * self._frequency_hz[:bins] + corner_hz)
        values: Array = fft.irfft(spectrum, size, norm="forward")
        if sensors.vibration:
            white = rng.standard_normal(2 * len(self._frequency_hz), np.float32).view(np.complex64)
            shaking = fft.irfft(white * self._vibration_gain, size, norm="forward")
            values += grade.vibration * self._vibration_level * shaking
        density = sensors.noise * grade.noise
        if channel in sensors.noise_ug_per_rthz:
            density = sensors.noise_ug_per_rthz[channel] * _MICRO_G
        values += rng.standard_normal(size, np.float32) * float(density * np.sqrt(sensors.rate_hz / 2))
        if not corner_hz:
            # Bias drifts with temperature, by a tenth of itself over minutes.
            knots = np.arange(0, size + 30 * sensors.rate_hz, 30 * sensors.rate_hz)
            bias = rng.standard_normal() + 0.1 * _wander(len(knots), _DRIFT_TIME_S / 30, rng)
            gravity = GRAVITY_MPS2 * (sensors.gravity and channel.endswith("_z"))
            values += np.interp(
                np.arange(size, dtype=float), knots, gravity + sensors.bias * grade.bias * bias
            )
        return values


def _wander(count: int, memory: float, rng: np.random.Generator) -> Array:
    """A Gauss-Markov process of unit variance, which forgets over `memory` samples."""
    kept = np.exp(-1 / memory)
    values = rng.standard_normal(count)
    for index in range(1, count):
        values[index] = kept * values[index - 1] + np.sqrt(1 - kept**2) * values[index]
    return values
