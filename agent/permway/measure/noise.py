"""Measures each accelerometer's noise as the train runs.

Noise has a flat spectrum. The track's acceleration does not: it falls as f² towards long waves, and vanishes
at a stand. So the density P of the slowest motions is fitted as

    P(f) = N² + c · track(f, speed)

and N² is the noise. The two axle boxes share their long waves, so they are fitted through their difference,
which holds far less track. Whatever has a flat spectrum counts, including vibration that a sensor rectifies
or a logger aliases: it integrates into false level just the same.

The stated noise, or else that measured at a stand, is kept for as long as the fit does not contradict it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from permway.config.settings import Settings
from permway.dsp.window import Past, last_true, lasts
from permway.measure.level.bands import lowest_speed_mps
from permway.measure.records import UPDATE_FRAMES, FrameMotion, SensorNoise, Soundness, update_frames
from permway.model.arrays import Bools, Floats, Ints
from permway.model.measurement import FRAME_S
from permway.model.records import NoiseFloor
from permway.model.sensors import ALL_BOXES, SENSORS, box_pairs
from permway.model.units import KMH_PER_MPS, MPS2_PER_UG

# A spectrum of the last 8 s is taken every 4 s, and the fit uses those of the last two minutes.
_SPAN_FRAMES, _SPECTRA = 32, 32
# The lines, 0.125 Hz apart, that are pooled into each band. Above 1.5 Hz the track always leads.
_BANDS = ((1, 2), (3, 4, 5), (6, 7, 8, 9, 10, 11, 12))
# Independent values in a band of one spectrum: 2 Hz⁻¹s⁻¹ times its width, times the 4 s that are new.
_FREEDOM = np.array([len(lines) + 0.3 for lines in _BANDS])[:, None]
# Dips and the ends of cant ramps are left out: a spectrum this many times the lower quartile holds one. Pure
# noise passes that in one spectrum of a hundred.
_OUTLIER_RATIO = np.array([14.0, 9.0, 5.0])[:, None, None]
_TRACK_CORNER_PER_M = 0.131  # the track's own spectrum steepens for shorter waves, after ERRI B176
# c for track with a D1 deviation of 5 mm, and the most that a bouncing body multiplies that by.
_ROUGHEST_TRACK, _BOUNCE_GAIN = 4e-5, 100
_SUSPENSION_NOISE_GAIN = 3.0  # about what inverting a suspension does to the variance of noise
_USUAL_SPEED_MPS = 20.0  # taken where the speed is unknown
_TRACK_SHAPE_ERROR = 0.5  # of the track's share of the lowest band, since no track follows that form exactly
_CONTRADICTING_SIGMAS, _CHANCE_SIGMAS = 2.0, 1.5
# The body sways, and an AC coupling recovers, for this long after a stop.
_SETTLING_FRAMES = 5
# A stand is judged on its last 30 s, and needs 1.5 s.
_STAND_FRAMES, _FEWEST_STAND_FRAMES = 120, 6
# For the slow mean and for the valley at 12-36 Hz: the median of a frame's value over its mean, and how many
# independent values a frame is worth to that median.
_STAND_MEDIANS, _STAND_FREEDOM = np.array([[0.455, 0.92], [0.3, 5.0]])[:, :, None, None]
_VALLEY_SCATTER = 1.25  # steady noise gives a density over 4 s within this factor of its own
_WHITE_SIGMAS = 2.5  # within this, the two agree
_LEAST_ALIASED_SHARE = 0.15  # behind an anti-alias filter, real axle boxes show under a tenth
_ALIASED_RATIO = 4.0  # of the density in running to that at a stand; rectification adds less
_NOISIEST_DENSITY = (4000 * MPS2_PER_UG) ** 2
_LEAST_DENSITY = 1e-8  # 10 µg/√Hz; a converter that is too coarse to show noise reads less
# For noise of unit density, the blended means of one frame and of two neighbours have these covariances.
_VARIANCE, _COVARIANCE = 1 / (3 * FRAME_S), 1 / (12 * FRAME_S)


def _spectral_lines() -> tuple[Floats, Floats]:
    """Windowed cosines and sines that ignore a trend and give noise its density, and their means by band."""
    frames = np.arange(_SPAN_FRAMES)
    numbers = np.concatenate(_BANDS)
    angles = 2 * np.pi * np.outer(frames, numbers) / _SPAN_FRAMES
    hann = np.hanning(_SPAN_FRAMES + 2)[1:-1, None]
    trend = np.vander(frames, 2).astype(float)
    lines = hann * np.hstack([np.cos(angles), np.sin(angles)])
    lines -= hann * trend @ np.linalg.solve(trend.T @ (hann * trend), trend.T @ lines)
    lines /= np.sqrt(
        _VARIANCE * (lines**2).sum(axis=0) + 2 * _COVARIANCE * (lines[1:] * lines[:-1]).sum(axis=0)
    )
    members = np.array([np.isin(np.tile(numbers, 2), band) for band in _BANDS]).T
    return lines, members / members.sum(axis=0)


_LINES, _BAND_MEANS = _spectral_lines()
_LINES_HZ = np.tile(np.concatenate(_BANDS), 2) / (_SPAN_FRAMES * FRAME_S)


def quantile(values: Floats, share: float) -> tuple[Floats, Ints]:
    """Along the last axis, leaving out NaN, and the number of values that were used."""
    ranked, counts = np.sort(values), np.full(values.shape[:-1], values.shape[-1])
    # NaNs are sorted to the end, so only the rows that end in one need counting.
    gappy = np.isnan(ranked[..., -1])
    counts[gappy] -= np.isnan(ranked[gappy]).sum(axis=-1)
    return np.take_along_axis(ranked, (share * counts).astype(int)[..., None], -1)[..., 0], counts


def _fit(power: Floats, track: Floats, freedom: Floats, roughest: Floats) -> tuple[Floats, Floats]:
    """N² and its standard error, by weighted least squares over the bands, which run along axis 1.

    c is at most `roughest`.
    """
    expected = power
    for _ in range(2):
        weight = freedom / (2 * expected**2)
        ones, tracks, squares = ((weight * track**order).sum(axis=1) for order in range(3))
        level, tilt = (weight * power).sum(axis=1), (weight * track * power).sum(axis=1)
        determinant = ones * squares - tracks**2 + 1e-9 * ones * squares
        slope = np.clip((ones * tilt - tracks * level) / determinant, 0, roughest)
        noise = np.maximum(level - slope * tracks, 0) / ones
        expected = np.maximum(noise[:, None] + slope[:, None] * track, power / 2)
    either = np.hypot(np.sqrt(squares / determinant), _TRACK_SHAPE_ERROR * slope * track[:, 0])
    # Where even the roughest track could add little, it is not in doubt which of the two this is.
    return noise, np.minimum(either, np.hypot(np.sqrt(1 / ones), roughest * tracks / ones))


class NoiseMeter:
    """Gives every channel's noise in each frame. `floors` has the accelerometers' latest, for people."""

    def __init__(self, settings: Settings, channels: list[str]) -> None:
        sensors = [settings.channel(name) for name in channels]
        self._stated = np.array([sensor.noise_mps2_per_rthz**2 for sensor in sensors])[:, None]
        # Rows, as (left or right, wheelset).
        pairs = [[channels.index(name) for name in pair] for pair in box_pairs(channels)]
        self._boxes = np.array(pairs, int).reshape(-1, 2).T
        corners_hz = [sensor.low_corner_hz for sensor in sensors]
        with_pairs_hz = np.array(corners_hz + [corners_hz[row] for row in self._boxes[0]])
        self._coupling = _LINES_HZ**2 / (_LINES_HZ**2 + with_pairs_hz[:, None, None] ** 2)
        self._unpaired = np.array([name not in ALL_BOXES for name in channels], bool)[:, None]
        rows = np.vstack([self._unpaired, self._unpaired[self._boxes[0]]])
        self._roughest = np.tile(_ROUGHEST_TRACK * np.where(rows, _BOUNCE_GAIN, 1), (2, 1))
        self._accelerometers = np.array([SENSORS[name].is_acceleration for name in channels], bool)[:, None]
        self._frames, self._spectra = Past(_SPAN_FRAMES + UPDATE_FRAMES, np.nan), Past(_SPECTRA - 1, np.nan)
        self._valleys = Past(_SPECTRA - 1, np.nan)
        self._stands = Past(_STAND_FRAMES, np.nan)
        self._waiting: list[Floats] = []
        self._frame = 0
        self._latest = SensorNoise(
            self._stated, self._stated, 0 * self._stated, np.zeros(self._stated.shape, bool)
        )
        self._channels, self._corners_hz = channels, corners_hz
        self.floors = self._floors()

    def _floors(self) -> dict[str, NoiseFloor]:
        floors = {}
        for name, corner_hz, density, measured in zip(
            self._channels,
            self._corners_hz,
            self._latest.density[:, 0].tolist(),
            self._latest.measured[:, 0].tolist(),
            strict=True,
        ):
            if SENSORS[name].is_acceleration:
                speed_mps = lowest_speed_mps(
                    density * (1 if name in ALL_BOXES else _SUSPENSION_NOISE_GAIN), corner_hz
                )
                floors[name] = NoiseFloor(
                    ug_per_rthz=density**0.5 / MPS2_PER_UG,
                    measured=measured,
                    lowest_speed_kmh=speed_mps * KMH_PER_MPS if SENSORS[name].axis == "z" else None,
                )
        return floors

    def push(self, motion: FrameMotion, soundness: Soundness) -> SensorNoise:
        """Each frame gets the latest estimate from the frames up to it."""
        count, updates = len(motion), update_frames(self._frame, len(motion))
        self._frame += count
        unsound = np.where(soundness.refused | ~soundness.sound_before, np.nan, 0)
        self._waiting.append(
            np.vstack(
                [soundness.steady + unsound, soundness.valley_density + unsound, np.abs(motion.speed_mps)]
            )
        )
        estimates = self._latest
        if len(updates) and len(self._stated):
            waiting = np.hstack(self._waiting)
            used = waiting.shape[1] - count + updates[-1] + 1
            self._waiting = [waiting[:, used:]]
            estimates = estimates.followed_by(
                self._estimate(self._frames.before(waiting[:, :used]), len(updates))
            )
            self._latest = estimates.cut(-1, None)
            self.floors = self._floors()
        elif len(updates):
            self._waiting = []
        latest = np.minimum(np.searchsorted(updates, np.arange(count), "right"), len(estimates) - 1)
        # The level's cells carry these along, and single precision halves that work.
        return estimates.each(
            lambda values: (values if values.dtype == bool else values.astype(np.float32)).take(
                latest, axis=1
            )
        )

    def _estimate(self, frames: Floats, updates: int) -> SensorNoise:
        """One estimate for each of the last `updates` groups of frames."""
        (steady, valley), speed_mps = np.split(frames[:-1], 2), frames[-1]
        ends = frames.shape[1] - UPDATE_FRAMES * np.arange(updates)[::-1]
        stand, stand_error = self._at_stands(steady, valley, speed_mps == 0, ends)
        stood = stand == stand
        held = np.where(stood, stand, self._stated)
        (fitted, share), (error, share_error) = self._running(steady, valley, speed_mps, ends)
        apart_error = np.hypot(error, np.nan_to_num(stand_error))
        louder = fitted - _CONTRADICTING_SIGMAS * apart_error > held
        quieter = fitted + _CONTRADICTING_SIGMAS * apart_error < held
        # An excess counts by how clearly it stands out from its own error, which a stand makes less likely.
        excess, chance = (
            np.fmax(fitted - held, 0),
            np.where(stood, _CHANCE_SIGMAS, 1) * np.nan_to_num(apart_error),
        )
        density = np.where(
            quieter, fitted + error, held + np.maximum(excess - chance**2 / (excess + _LEAST_DENSITY), 0)
        )
        # Without a stand, a quiet sensor's noise is known only to be under what the fit would have found.
        unseen = np.where(stood, stand_error, np.fmax(np.hypot(fitted - held, error), self._stated))
        # Without a partner, slow motion may be the vehicle's own, as in a curve. The noise can be no more
        # than what is there at 12-36 Hz, and only if that is steady does it confirm the fit.
        by_update = valley[:, -updates * UPDATE_FRAMES :].reshape(len(valley), updates, -1).mean(axis=-1)
        valleys = sliding_window_view(self._valleys.before(by_update), _SPECTRA, -1)
        (lowest, counts), (usual, _) = quantile(valleys, 0), quantile(valleys, 0.75)
        ceiling = np.where(self._unpaired, lowest * _VALLEY_SCATTER, np.nan)
        unconfirmed = self._unpaired & ~quieter & ~((usual < _VALLEY_SCATTER**2 * lowest) & (counts > 1))
        density, louder = np.where(unconfirmed, held, density), louder & ~unconfirmed
        # Noise that a stand does not show, or that no sensor has, comes from the vibration.
        aliased = (
            louder & (fitted > np.where(stood, _ALIASED_RATIO * held, _NOISIEST_DENSITY)) & ~self._unpaired
        )
        aliased &= share > _LEAST_ALIASED_SHARE
        # A logger keeps that fault through a long stand or a gap, when there is nothing to fit.
        shares = np.hstack([self._latest.aliased_share, np.where(aliased, share, 0)])
        judged = np.hstack(
            [
                np.ones_like(self._unpaired),
                aliased | (share + _CONTRADICTING_SIGMAS * share_error < _LEAST_ALIASED_SHARE),
            ]
        )
        return SensorNoise(
            density=np.where(self._accelerometers, np.fmin(density, ceiling), held).clip(_LEAST_DENSITY),
            density_error=np.fmin(np.where(louder | quieter, error, unseen), ceiling),
            aliased_share=np.take_along_axis(shares, last_true(judged), 1)[:, 1:],
            measured=(stood | louder | quieter) & self._accelerometers,
        )

    def _at_stands(
        self, steady: Floats, valley: Floats, standing: Bools, ends: Ints
    ) -> tuple[Floats, Floats]:
        """The density over the latest frames at a stand, and its error. NaN until there are enough."""
        first = ends[0] - UPDATE_FRAMES
        settled = first + np.flatnonzero(lasts(standing, _SETTLING_FRAMES)[first:])
        # A second difference leaves out drift.
        bends = steady[:, settled] - 2 * steady[:, settled - 1] + steady[:, settled - 2]
        latest = self._stands.before(
            np.array([bends**2 / (6 * _VARIANCE - 8 * _COVARIANCE), valley[:, settled]])
        )
        stood, update = np.unique(np.searchsorted(settled, ends), return_inverse=True)
        medians, counts = quantile(sliding_window_view(latest, _STAND_FRAMES, -1)[:, :, stood], 0.5)
        slow, fast = np.where(counts >= _FEWEST_STAND_FRAMES, medians / _STAND_MEDIANS, np.nan)
        slow_share, fast_share = np.sqrt(2 / (_STAND_FREEDOM * counts.clip(1)))
        # The valley has far more independent values, but an engine may fill it.
        white = np.abs(np.log((fast + _LEAST_DENSITY) / (slow + _LEAST_DENSITY))) < _WHITE_SIGMAS * slow_share
        density = np.where(white, fast, slow)
        return density[:, update], (density * np.where(white, fast_share, slow_share))[:, update]

    def _running(
        self, steady: Floats, valley: Floats, speed_mps: Floats, ends: Ints
    ) -> tuple[Floats, Floats]:
        """The fitted noise and its error, as (2, channel, update). NaN until there is a spectrum.

        The first of the two is a density, and the second its share of the density at 12-36 Hz.
        """
        if self._boxes.size:
            steady = np.vstack([steady, (steady[self._boxes[0]] - steady[self._boxes[1]]) / np.sqrt(2)])
            valley = np.vstack([valley, valley[self._boxes].mean(axis=0)])
        spans = ends[:, None] + np.arange(-_SPAN_FRAMES, 0)
        power = (steady[:, spans] @ _LINES) ** 2 @ _BAND_MEANS + _LEAST_DENSITY / 100
        mean_mps = np.nan_to_num(speed_mps[spans].mean(axis=1), nan=_USUAL_SPEED_MPS)[:, None]
        track = mean_mps**3 * _LINES_HZ**2 / ((_TRACK_CORNER_PER_M * mean_mps) ** 2 + _LINES_HZ**2)
        power[:, mean_mps[:, 0] == 0] = np.nan
        spectra = np.array([power, (track * self._coupling) @ _BAND_MEANS])
        vibration = valley[:, spans].mean(axis=-1, keepdims=True) + _LEAST_DENSITY
        latest = self._spectra.before(np.hstack([spectra, spectra / vibration]).swapaxes(2, 3))
        # This is (row, band, update, spectrum).
        power = sliding_window_view(latest[0], _SPECTRA, -1)
        kept = power <= _OUTLIER_RATIO * quantile(power, 0.25)[0][..., None]
        counts = np.einsum("...s->...", kept, dtype=float)
        counts[counts == 0] = np.nan
        power, track = (
            np.einsum("...s,...s", sliding_window_view(np.fmax(latest, 0), _SPECTRA, -1), kept) / counts
        )
        # The first spectrum brings 8 s of new data.
        fitted = np.array(_fit(power, track, _FREEDOM * (counts + 0.5), self._roughest)).reshape(
            2, 2, len(steady), -1
        )
        if self._boxes.size:
            # The difference gives the sum of the two. The louder box has the larger part of it.
            own = power[self._boxes, :2].sum(axis=2)
            paired = 2 * own / own.sum(axis=0) * fitted[:, :, None, len(self._stated) :]
            fitted[:, :, self._boxes] = np.where(paired == paired, paired, fitted[:, :, self._boxes])
        return fitted[0, :, : len(self._stated)], fitted[1, :, : len(self._stated)]
