"""The whole-file SciPy script that `permway replay` is timed against: level of both rails, and ride.

    python benchmarks/baseline_script.py LOG OUT [--decimate]

It checks no sensor, raises no alert and draws no report. It reads only the columns that it needs, filters
channels together, and pads its FFTs to fast lengths. --decimate first brings the samples down to 200 Hz.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import fft, signal

CELL_M = 0.25
SEGMENT_CELLS = 400
BANDS_M = {"d1": (3.0, 25.0), "d2": (25.0, 70.0)}
BOX_TO_RAIL = 1.5 / 2.0
COLUMNS = ["time", "speed", "axle_left_z", "axle_right_z", "body_y", "body_z"]


def level(axle, rate_hz, distance_m, grid_m):
    high_pass = signal.butter(2, 0.1, "highpass", fs=rate_hz, output="sos")
    velocity = signal.sosfiltfilt(
        high_pass, np.cumsum(axle - axle.mean(axis=1, keepdims=True), axis=1, dtype=float)
    )
    height_mm = signal.sosfiltfilt(high_pass, np.cumsum(velocity, axis=1)) * (1000 / rate_hz**2)
    left, right = (np.interp(grid_m, distance_m, box) for box in height_mm)
    mean, half = (left + right) / 2, (left - right) / 2 * BOX_TO_RAIL
    size = fft.next_fast_len(len(grid_m) + 2000, real=True)
    spectra = fft.rfft([mean + half, mean - half], size)
    waves_per_m = np.maximum(fft.rfftfreq(size, CELL_M), 1e-9)
    columns = {}
    for band, (short_m, long_m) in BANDS_M.items():
        gain = ((1 + (short_m * waves_per_m) ** 8) * (1 + (long_m * waves_per_m) ** -8)) ** -0.5
        columns[f"{band}_left_mm"], columns[f"{band}_right_mm"] = fft.irfft(spectra * gain, size)[
            :, : len(grid_m)
        ]
    columns["d1_mm"] = (columns["d1_left_mm"] + columns["d1_right_mm"]) / 2
    return columns


def segments(profile):
    count = len(profile) // SEGMENT_CELLS
    rails = (
        profile[["d1_left_mm", "d1_right_mm"]].to_numpy().T[:, : count * SEGMENT_CELLS].reshape(2, count, -1)
    )
    left, right = rails.std(axis=2)
    return {"sd_left_mm": left, "sd_right_mm": right, "peak_mm": np.abs(rails).max(axis=(0, 2))}


def ride(body, rate_hz, distance_m):
    steady = signal.sosfilt(signal.butter(8, 20, fs=rate_hz, output="sos"), body[0])
    band = signal.sosfilt(
        signal.butter(4, (0.4, 10), "bandpass", fs=rate_hz, output="sos"), body - body[:, :1]
    )
    edges = np.searchsorted(distance_m, np.arange(0, distance_m[-1], 100.0))
    rows = []
    for section in map(slice, edges[:-1], edges[1:]):
        peaks = np.abs(np.percentile(band[:, section], (0.15, 99.85), axis=1)).max(axis=0)
        rows.append((np.median(steady[section]), *peaks, *np.sqrt(np.mean(band[:, section] ** 2, axis=1))))
    return pd.DataFrame(rows, columns=["y_qst_mps2", "y_max_mps2", "z_max_mps2", "y_rms_mps2", "z_rms_mps2"])


def main(log, out, decimate):
    if log.suffix == ".csv":
        table = pd.read_csv(log, usecols=COLUMNS, engine="pyarrow")
    else:
        table = pd.read_parquet(log, columns=COLUMNS)
    time_s, speed_mps = table["time"].to_numpy(), table["speed"].to_numpy()
    rate_hz = (len(time_s) - 1) / (time_s[-1] - time_s[0])
    samples = np.array([table[name].to_numpy() for name in COLUMNS[2:]])
    if decimate:
        factor = round(rate_hz / 200)
        samples = signal.resample_poly(samples, 1, factor, axis=1)
        time_s, speed_mps, rate_hz = time_s[::factor], speed_mps[::factor], rate_hz / factor
    distance_m = np.cumsum(speed_mps, dtype=float) / rate_hz
    grid_m = np.arange(0, distance_m[-1], CELL_M)
    places = {"chainage_m": grid_m, "time": np.interp(grid_m, distance_m, time_s)}
    profile = pd.DataFrame(places | level(samples[:2], rate_hz, distance_m, grid_m))
    out.mkdir(parents=True, exist_ok=True)
    profile.to_parquet(out / "profile.parquet", compression=None, use_dictionary=False)
    pd.DataFrame(segments(profile)).to_csv(out / "segments.csv")
    ride(samples[2:], rate_hz, distance_m).to_csv(out / "ride.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), "--decimate" in sys.argv)
