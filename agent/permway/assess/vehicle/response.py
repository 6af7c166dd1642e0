"""The model that is learnt: how a bogie or body sensor moves for a wave of the track, at a speed.

It is a body on two bogies, in the quantities that a sensor can show: frequencies, damping ratios
and lengths, but no masses. Without a wheelbase it is a two-axle vehicle.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from permway.config.settings import Settings
from permway.config.vehicle import Suspension
from permway.model.arrays import Floats
from permway.model.measurement import CELL_M
from permway.model.records import Source
from permway.model.units import MPS2_PER_UG

Complexes = NDArray[np.complexfloating[Any, Any]]
# By the names of `QUANTITIES`. Arrays stand for many models at once.
Model = Mapping[str, Any]


class Quantity(NamedTuple):
    """What any vehicle keeps within, and the spread of a first guess. That is a logarithm if `low` > 0."""

    low: float
    high: float
    spread: float


QUANTITIES = {
    "bounce_hz": Quantity(0.45, 4.5, 0.6),  # of the body on its secondary springs alone
    "bounce_damping": Quantity(0.02, 1.5, 0.8),
    "bogie_hz": Quantity(3.0, 60.0, 0.6),  # of a bogie on its primary springs alone
    "bogie_damping": Quantity(0.02, 1.0, 0.8),
    "bogie_mass_share": Quantity(0.04, 0.6, 0.4),  # of half the body
    "body_pitch_index": Quantity(0.3, 2.0, 0.3),  # 1 if the mass acts as if it lay over the pivots
    "bogie_pitch_index": Quantity(0.1, 1.5, 0.4),
    "sensor_lever": Quantity(0.0, 1.55, 0.3),  # 0 in the middle, and 1 over the leading pivot or axle
    "wheelbase_m": Quantity(0.0, 3.6, 1.0),
    "pivot_spacing_m": Quantity(4.0, 24.0, 0.6),
    "articulation": Quantity(0.0, 1.3, 0.5),  # 1 if a like body shares the rear bogie
    "next_articulation": Quantity(0.0, 1.3, 0.5),  # 1 if a third shares that body's rear bogie
    "damper_lag_s": Quantity(0.0, 0.08, 0.02),  # from a damper's bushes, or the flow in an air spring
    "bending_hz": Quantity(5.5, 20.0, 0.4),
    "bending_share": Quantity(-1.5, 1.5, 0.3),  # of the floor's motion, well above that frequency
    # The rest describe the track and the noise, which the fit has to tell from the vehicle.
    "track_slope": Quantity(-1.5, 1.5, 0.1),
    "track_bend": Quantity(-0.5, 0.5, 0.04),
    "unrepeated_share": Quantity(0.002, 0.9, 2.0),  # of the track's power, which differs between passes
    "leaked_share": Quantity(0.05, 3.0, 1.0),  # of what the taper blends in, which differs likewise
    "noise_ug_per_rthz": Quantity(10.0, 5000.0, 1.5),
    "rumble_mps2_per_rthz": Quantity(1e-5, 0.1, 2.0),  # through the structure, at 10 m/s
}
PARTS = ("secondary spring", "secondary damper", "primary spring", "primary damper")
# Above this, engines and the body's higher modes outweigh the track.
HIGHEST_HZ = {"bogie": 25.0, "body": 9.5}

_BENDING_DAMPING = 0.04
_CALM_DAMPING = 0.4
_RUMBLE_SPEED_MPS, _RUMBLE_FROM_HZ = 10.0, 8.0

# ERRI B176's good track: S = A·Ωc² / ((Ω² + Ωr²)(Ω² + Ωc²)), with Ω in rad/m.
_TRACK_A_M_RAD, _TRACK_OMEGA_R, _TRACK_OMEGA_C2 = 4.032e-7, 0.0206, 0.68
_MIDDLE_WAVE_M = 12.0


class Running(NamedTuple):
    """How the vehicle runs on one pass. Each field may be an array.

    `leading` is -1 with the sensor's end last. `load` multiplies the body's mass, and `wear` each of `PARTS`.
    """

    speed_mps: Any
    leading: Any = 1
    load: Any = 1.0
    wear: Any = (1.0,) * len(PARTS)


def first_guess(settings: Settings, source: Source) -> dict[str, float]:
    """The stated suspension, or else the default coach."""
    stated, sensor = settings.vehicle.suspension or Suspension(), settings.channel(f"{source}_z")
    half_body_kg, half_base_m = stated.body_mass_kg / 2, stated.wheelbase_m / 2
    bounce = math.sqrt(2 * stated.secondary_stiffness_n_per_m / half_body_kg)
    bogie = math.sqrt(4 * stated.primary_stiffness_n_per_m / stated.bogie_mass_kg)
    arm_m = max(half_base_m, 0.1) if source == "bogie" else stated.pivot_spacing_m / 2
    usual_m = 0.0 if source == "bogie" else -half_base_m
    guess = {
        "bounce_hz": bounce / math.tau,
        "bounce_damping": stated.secondary_damping_ns_per_m / (half_body_kg * bounce),
        "bogie_hz": bogie / math.tau,
        "bogie_damping": 2 * stated.primary_damping_ns_per_m / (stated.bogie_mass_kg * bogie),
        "bogie_mass_share": stated.bogie_mass_kg / half_body_kg,
        "body_pitch_index": stated.body_pitch_inertia_kgm2 / (half_body_kg * stated.pivot_spacing_m**2 / 2),
        "bogie_pitch_index": stated.bogie_pitch_inertia_kgm2
        / (stated.bogie_mass_kg * max(half_base_m, 0.1) ** 2),
        "sensor_lever": 1 + (0 if sensor.position_m is None else sensor.position_m - usual_m) / arm_m,
        "wheelbase_m": stated.wheelbase_m,
        "pivot_spacing_m": stated.pivot_spacing_m,
        "articulation": 0.0,
        "next_articulation": 0.0,
        "damper_lag_s": 0.0,
        "bending_hz": 11.0,
        "bending_share": 0.0,
        "track_slope": 0.0,
        "track_bend": 0.0,
        "unrepeated_share": 0.2,
        "leaked_share": 0.7,
        "noise_ug_per_rthz": sensor.noise_ug_per_rthz,
        "rumble_mps2_per_rthz": 3e-4,
    }
    return {name: min(max(guess[name], low), high) for name, (low, high, _) in QUANTITIES.items()}


def stated_lengths(settings: Settings, source: Source) -> set[str]:
    """The lengths that the user gave. A tape measure is surer than any fit."""
    stated = settings.vehicle.suspension.model_fields_set if settings.vehicle.suspension else set()
    lengths = stated & {"wheelbase_m", "pivot_spacing_m"}
    is_placed = source == "body" and len(lengths) == 2 and settings.channel("body_z").position_m is not None
    return lengths | {"sensor_lever"} if is_placed else lengths


def _springs(model: Model, s: Complexes, wear: Any) -> tuple[Complexes, Complexes, Complexes, Complexes]:
    """The secondary and primary stiffness, and what the body feels of both at a pivot.

    That is a drive from the wheels, and a stiffness against its own motion. `s` is i times the angular
    frequency. Forces are for each unit of half the body's mass, or for the primary, of a bogie's.
    """
    spring, damper, primary_spring, primary_damper = wear
    bounce, bogie, s2 = math.tau * model["bounce_hz"], math.tau * model["bogie_hz"], -np.square(s.imag)
    damping = 2 * model["bounce_damping"] * bounce * damper * s / (1 + model["damper_lag_s"] * s)
    secondary = bounce**2 * spring + damping
    primary = bogie**2 * primary_spring + 2 * model["bogie_damping"] * bogie * primary_damper * s
    in_series = secondary / (primary + s2 + secondary / model["bogie_mass_share"])
    return secondary, primary, in_series * primary, in_series * (primary + s2)


def calming(model: Model, per_m: Floats, running: Running) -> Complexes:
    """The gain of a filter that takes the ringing of the body's bounce and pitch out of a path."""
    s = 1j * (math.tau * per_m * running.speed_mps)
    stiffness, gain = _springs(model, s, running.wear)[3], np.complex64(1)
    for mass in (running.load, running.load * model["body_pitch_index"]):
        mode = stiffness + mass * s * s
        gain = gain * mode / (mode + _CALM_DAMPING * np.sqrt(mass * np.abs(stiffness)) * 2 * s)
    return np.asarray(gain)


def gains(model: Model, source: Source, per_m: Floats, running: Running) -> Complexes:
    """The sensor's displacement for each wave, in the order of travel and timed by the instrumented axle."""
    s = 1j * (math.tau * per_m * running.speed_mps)
    s2 = -np.square(s.imag)
    secondary, primary, drive, stiffness = _springs(model, s, running.wear)
    inertia = running.load * s2
    across = inertia * ((1 - model["body_pitch_index"]) / 2)  # between the pivots of one body
    own = stiffness + inertia - across
    rad_per_m = math.tau * per_m * running.leading
    second_axle, next_pivot = (
        turned(-rad_per_m * model[name]) for name in ("wheelbase_m", "pivot_spacing_m")
    )
    # Each further body adds its mass to the pivot ahead of it, and passes on the jolts of the one behind.
    rear, felt = own, 1
    for shared in (model["next_articulation"], model["articulation"]):
        from_behind = across / rear
        rear = own + shared * (inertia - across - across * from_behind)
        felt = 1 - shared * from_behind * next_pivot * felt
    passed_on = across / own
    at_rear = (next_pivot * felt - passed_on) * drive / (rear - across * passed_on)
    at_front = drive / own - passed_on * at_rear
    if source == "body":
        bending = math.tau * model["bending_hz"]
        bent = 1 + model["bending_share"] * s2 / (s2 + bending**2 + 2 * _BENDING_DAMPING * bending * s)
        moved = (bent * (at_front + at_rear) + model["sensor_lever"] * (at_front - at_rear)) / 2
        return np.asarray(moved * (1 + second_axle) / 2)
    moved = drive / secondary * (1 + secondary / (model["bogie_mass_share"] * primary) * at_front)
    pitching = model["sensor_lever"] * primary / (primary + model["bogie_pitch_index"] * s2)
    return np.asarray((moved * (1 + second_axle) + pitching * (1 - second_axle)) / 2)


def track_mm2(model: Model, per_m: Floats) -> Floats:
    """The spectrum of good track, as the variance that cells would have if it were flat at that height."""
    square, octaves = (math.tau * per_m) ** 2, np.log(per_m * _MIDDLE_WAVE_M).clip(-1.5, 1.5)
    usual = _TRACK_A_M_RAD * _TRACK_OMEGA_C2 / ((square + _TRACK_OMEGA_R**2) * (square + _TRACK_OMEGA_C2))
    shape = np.exp(octaves * (model["track_slope"] + model["track_bend"] * octaves))
    return np.asarray(1e6 * math.pi / CELL_M * usual * shape)


def noise_mm2(model: Model, per_m: Floats, speed_mps: Any) -> Floats:
    """The spectrum of what the sensor reads apart from the track, as a displacement. See `track_mm2`."""
    hz = per_m * speed_mps
    rising = np.square(np.square(np.square(hz / _RUMBLE_FROM_HZ)))
    rumble = np.square(model["rumble_mps2_per_rthz"] * speed_mps / _RUMBLE_SPEED_MPS) * (
        rising / (1 + rising)
    )
    density = (model["noise_ug_per_rthz"] * MPS2_PER_UG) ** 2 + rumble
    return np.asarray(density * (1e6 * speed_mps / (2 * CELL_M) / np.square(np.square(math.tau * hz))))


def turned(angle: Floats) -> Complexes:
    """exp(i angle), which this way is several times quicker in single precision."""
    unit = np.empty(angle.shape, np.result_type(angle, np.complex64))
    unit.real, unit.imag = np.cos(angle), np.sin(angle)
    return unit


def power(values: Complexes) -> Floats:
    """The squared magnitude."""
    return np.asarray(np.square(values.real) + np.square(values.imag))
