"""False alerts, missed defects and the honesty of stated errors, over many simulated kilometres in service.

    python benchmarks/campaign.py [--km 20000] [--first-seed N] [--effects all|each|none|NAME,...] [--faults]
        [--rate HZ] [--channels CHANNEL,...]

Each 25 km journey is a first pass, with its own track, vehicle, timetable and sensors, and a dip in each km.
The configuration holds only what a data sheet gives. `--faults` also damages two sensors in each journey.

- A geometry alert is false if the truth within 25 m is under 90 % of the limit that it names.
- An impact is false unless a blow there reaches 90 % of its limit, and of twice any other within 100 m.
- A corrugation alert is false unless each rail that it names has one there, within 15 % of its wavelength.
  A corrugation counts as missed only if it is twice over the limit, and the rate carries it. Use --rate 2000.
- A ride alert is false unless a dip over the limit lies within 150 m.
- An equipment alert is false unless that sensor was damaged or overloaded, or the wheel has that fault.
"""

import argparse
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from simulated import level_errors_mm, route_of, run

from permway.assess.surface.stretches import CORRUGATION
from permway.config.settings import Settings
from permway.model.alert_kinds import alert_kind
from permway.model.records import Status
from permway.model.sensors import AXLE_BOXES, EITHER_BOX
from permway.model.surface import REFERENCE_SPEED_KMH
from permway.model.units import GRAVITY_MPS2
from permway_sim import faults
from permway_sim.contact import corrugation_rms_mps2
from permway_sim.defects import Dip
from permway_sim.in_service import EFFECTS, usual_journey
from permway_sim.sensors import STANDARD_CHANNELS, Gnss, Odometer, Sensors, Slip
from permway_sim.surface import STATED_SPEED_MPS
from permway_sim.vehicle import Vehicle

JOURNEY_M = 25_000
LIMIT_MM = 8.0
DAMAGE = {
    "clipped": lambda rng: {"limit": rng.uniform(15, 30)},
    "stuck": lambda rng: {},
    "dead": lambda rng: {},
    "noisy": lambda rng: {"rms": rng.uniform(2, 20), "seed": int(rng.integers(1000))},
    "spiking": lambda rng: {"size": rng.uniform(100, 500), "seed": int(rng.integers(1000))},
    "bias_step": lambda rng: {"size": rng.uniform(0.5, 5) * rng.choice([-1, 1])},
    "nans": lambda rng: {},
    "upside_down": lambda rng: {},
}
TRUTH_COLUMNS = {
    "level_d1_peak": ["d1_left_mm", "d1_right_mm"],
    "cyclic_top": ["d1_left_mm", "d1_right_mm"],
    "track_shock": ["d1_left_mm", "d1_right_mm"],
    "twist_estimate": ["twist_mm_per_m"],
    "alignment_estimate": ["alignment_mm"],
}


def has_gnss_speed(seed):
    """A receiver gives its speed, but many loggers keep only its positions."""
    return seed % 2 == 0


def make_journey(seed, effects, damaged, rate_hz=500.0, channels=STANDARD_CHANNELS):
    """The journey, its log, its dips, and the damage that was done to it."""
    rng = np.random.default_rng(seed)
    dips = [
        Dip(
            at_m + rng.uniform(0, 600),
            rng.uniform(5, 26),
            rng.choice(["left", "right", "both"]),
            rng.uniform(4, 12),
        )
        for at_m in range(300, JOURNEY_M - 1000, 1000)
    ]
    tunnel_m = rng.uniform(3000, JOURNEY_M - 3000)
    vehicle = replace(
        Vehicle().off_data_sheet(seed),
        wheel_diameter_m=rng.uniform(0.85, 0.93),
        out_of_round_mm=rng.choice([0, 0, 0.1, 0.3]),
        wheel_flat_mps2=rng.choice([0] * 9 + [300]) * damaged,
    )

    def spell(longest_s):
        start_s = rng.uniform(20, 560)  # no journey is quicker
        return start_s, start_s + rng.uniform(0.1, 1) * longest_s

    odometer = Odometer(scale=rng.uniform(0.98, 1.02), slips=[Slip(*spell(4), rng.choice([-0.3, 0.2]))])
    journey = usual_journey(
        seed,
        effects,
        defects=dips,
        tunnels=[(tunnel_m, tunnel_m + rng.uniform(200, 1500))],
        vehicle=vehicle,
        sensors=Sensors(
            rate_hz=rate_hz,
            channels=(*channels, *["gnss_speed"] * has_gnss_speed(seed)),
            odometer=odometer,
            gnss=Gnss(spike_share=0.005),
        ),
    )
    log, applied, sensors = journey.log, [], [name for name in channels if name.endswith(("_y", "_z"))]
    for name in rng.choice(list(DAMAGE), 2 * damaged):
        applied.append((str(name), str(rng.choice(sensors)), *spell(30)))
        log = getattr(faults, name)(log, *applied[-1][1:], **DAMAGE[name](rng))
    if damaged and rng.random() < 0.3:
        applied.append(("gap", "all", *spell(3)))
        log = faults.gap(log, *applied[-1][2:])
    return journey, log, dips, applied


def run_journey(journey, log):
    return run(log, Settings(vehicle={"suspension": {}}, channels=journey.channels), route_of(journey.track))


def true_value(track, finding):
    """None for kinds that have no truth in millimetres."""
    at_m = finding.place.chainage_m
    if finding.kind == "level_d1_sd":
        # A large dip just across the boundary may fall on either side of it.
        return max(track.true_sd_mm(at_m - 50 + shift_m, at_m + 50 + shift_m) for shift_m in (-10, 0, 10))
    if finding.kind in TRUTH_COLUMNS:
        near = np.abs(track.truth["chainage_m"] - at_m) <= 25
        return max(np.abs(track.truth[name][near]).max() for name in TRUTH_COLUMNS[finding.kind])
    return None


def is_lone_blow(log, finding):
    at_m = finding.place.chainage_m
    blows_g = [(abs(impact.chainage_m - at_m), impact.peak_g) for impact in log.line.impacts]
    here_g = max((peak_g for off_m, peak_g in blows_g if off_m <= 25), default=0)
    around_g = max((peak_g for off_m, peak_g in blows_g if 25 < off_m <= 100), default=0)
    blow_mps2 = here_g * GRAVITY_MPS2 * log.speed_at(finding.time_s) / STATED_SPEED_MPS
    return blow_mps2 > 0.9 * finding.limit and here_g > 0.9 * 2 * around_g


def shows(finding, corrugation):
    """Whether an alert overlaps a corrugation, and names its rail."""
    middle_m, length_m = (
        (corrugation.start_m + corrugation.end_m) / 2,
        corrugation.end_m - corrugation.start_m,
    )
    overlaps = abs(finding.place.chainage_m - middle_m) < (finding.length_m + length_m) / 2
    return overlaps and (finding.rail == corrugation.rail or "both" in (finding.rail, corrugation.rail))


def is_true_corrugation(log, finding):
    there = [each for each in log.line.corrugations if shows(finding, each)]
    rails = {each.rail for each in there}
    has_rails = finding.rail != "both" or "both" in rails or len(rails) == 2
    return has_rails and any(abs(finding.wavelength_m / each.wavelength_m - 1) < 0.15 for each in there)


def judge_corrugations(log, outcome):
    counts, notes = Counter(), []
    for each in log.line.corrugations if outcome.surface else ():
        speed_mps = log.speed_at(log.start_s + log.elapsed_at((each.start_m + each.end_m) / 2))
        index_mps2 = corrugation_rms_mps2(each, REFERENCE_SPEED_KMH / 3.6)
        if index_mps2 > 2 * CORRUGATION.limits[0] and speed_mps / each.wavelength_m < log.rate_hz / 3:
            found = sum(shows(finding, each) for finding in outcome.findings(CORRUGATION.name))
            counts.update({"corrugations": 1, "corrugations found": int(found > 0), "split": int(found > 1)})
            notes += [f"missed {each}, index {index_mps2:.1f}, {3.6 * speed_mps:.0f} km/h"] * (not found)
    return counts, notes


def is_true_fault(journey, finding, applied):
    if finding.kind == "wheel_out_of_round":
        return journey.vehicle.out_of_round_mm > 0.9 * finding.limit or journey.vehicle.wheel_flat_mps2 > 0
    if finding.kind == "wheel_flat":
        return journey.vehicle.wheel_flat_mps2 > 0
    if journey.vehicle.wheel_flat_mps2 and finding.subject == "axle_left_z" and journey.sensors.range_g:
        return True  # the flat overloads that box with every turn
    return finding.kind.startswith("sensor_") and any(
        channel in ("all", finding.subject)
        or finding.subject == f"axle {channel[4]}"
        or (finding.subject == EITHER_BOX and channel in AXLE_BOXES)
        for _, channel, *_ in applied
    )


def judge_alerts(journey, log, dips, applied, outcome):
    counts, notes = Counter(), []
    for finding in [alert.finding for alert in outcome.alerts if alert.event != "cleared"]:
        at_m, true = finding.place.chainage_m, None
        about = "equipment" if alert_kind(finding.kind).is_equipment else "track"
        if about == "equipment":
            is_false = not is_true_fault(journey, finding, applied)
        elif finding.kind == "axle_impact":
            counts["impact alerts"] += 1
            is_false = not is_lone_blow(log, finding)
        elif finding.kind == CORRUGATION.name:
            counts["corrugation alerts"] += 1
            is_false = not is_true_corrugation(log, finding)
        elif (true := true_value(log.line, finding)) is None:
            # A deep dip does shake the vehicle past its ride limits.
            is_false = not any(abs(dip.chainage_m - at_m) < 150 and dip.peak_mm > LIMIT_MM for dip in dips)
        else:
            is_false = true < 0.9 * (finding.limit or LIMIT_MM)
        counts[f"{about} alerts"] += 1
        if is_false:
            counts[f"false {about} alerts"] += 1
            notes.append(
                f"false {finding.kind} {finding.subject or finding.source} at {at_m:.0f} m, "
                f"{finding.time_s - log.start_s:.0f} s, {3.6 * log.speed_at(finding.time_s):.0f} km/h: "
                f"{finding.value or 0:.2f}, truly {true or 0:.2f}"
            )
    return counts, notes


def judge_defects(log, dips, outcome):
    counts, notes = Counter(), []
    places = [each.place for each in outcome.findings() if each.kind in ("level_d1_peak", "track_shock")]
    for dip in dips:
        if dip.peak_mm >= 1.1 * LIMIT_MM:
            place = min(places, key=lambda place: abs(place.chainage_m - dip.chainage_m), default=None)
            off_m = abs(place.chainage_m - dip.chainage_m) if place else np.inf
            verdict = "found" if off_m <= 10 else "misplaced" if off_m < 100 else "missed"
            counts.update(["defects", verdict])
            if verdict != "missed" and place.position_error_m:
                counts.update({"places": 1, "places held": int(off_m < 1.96 * place.position_error_m)})
            if verdict != "found":
                at_s = log.elapsed_at(dip.chainage_m)
                notes.append(
                    f"{verdict} {dip.peak_mm:.1f} mm ({dip.rail}) at {dip.chainage_m:.0f} m, {at_s:.0f} s, "
                    f"{3.6 * log.speed_at(log.start_s + at_s):.0f} km/h, {off_m:.0f} m off"
                )
    return counts, notes


def judge_errors(log, outcome):
    """How often the truth lies within 1.96 stated errors."""
    measured = [each for each in outcome.segments if each.status == Status.MEASURED]
    placed = [each for each in measured if each.placement == "mapped"]
    sigmas = np.abs(level_errors_mm(outcome, log) / outcome.profile["d1_error_mm"])
    return Counter(
        {
            "segments": len(outcome.segments),
            "segments measured": len(measured),
            "deviations": len(placed),
            "deviations held": sum(
                int(abs(each.sd_mm - log.line.true_sd_mm(each.start_m, each.end_m)) < 1.96 * each.sd_error_mm)
                for each in placed
            ),
            "cells": int(np.isfinite(sigmas).sum()),
            "cells held": int((sigmas < 1.96).sum()),
        }
    )


def judge(seed, effects, damaged, rate_hz, channels):
    journey, log, dips, applied = make_journey(seed, effects, damaged, rate_hz, channels)
    outcome = run_journey(journey, log)
    alerts, alert_notes = judge_alerts(journey, log, dips, applied, outcome)
    defects, defect_notes = judge_defects(log, dips, outcome)
    corrugations, corrugation_notes = judge_corrugations(log, outcome)
    spells = [f"; {name} {channel} {start_s:.0f}-{end_s:.0f} s" for name, channel, start_s, end_s in applied]
    notes = [
        f"seed {seed}: {note}{''.join(spells)}"
        for note in alert_notes[:5] + defect_notes[:5] + corrugation_notes
    ]
    if has_gnss_speed(seed):
        defects.update({"defects with speed": defects["defects"], "found with speed": defects["found"]})
    return alerts + defects + corrugations + judge_errors(log, outcome), notes


def summary(total, km):
    def share(part, whole):
        return f"{total[part] / max(total[whole], 1):.2%}"

    return (
        f"{km} km; false alerts: {total['false track alerts']} of {total['track alerts']} on track "
        f"({total['impact alerts']} were impacts), {total['false equipment alerts']} of "
        f"{total['equipment alerts']} on equipment; {share('found', 'defects')} of {total['defects']} "
        f"defects within 10 m ({total['missed']} missed, {total['misplaced']} misplaced; "
        f"{share('found with speed', 'defects with speed')} where GNSS speed is logged); "
        f"{total['corrugations found']} of {total['corrugations']} corrugations found, {total['split']} "
        f"in parts ({total['corrugation alerts']} alerts); "
        f"{share('segments measured', 'segments')} of segments measured; 95 % intervals held: "
        f"SD {share('deviations held', 'deviations')}, D1 {share('cells held', 'cells')}, "
        f"place {share('places held', 'places')}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--km", type=int, default=20_000)
    parser.add_argument("--first-seed", type=int, default=1_600_000)
    parser.add_argument("--effects", default="all")
    parser.add_argument("--faults", action="store_true")
    parser.add_argument("--rate", type=float, default=500.0)
    parser.add_argument("--channels", type=lambda names: names.split(","), default=STANDARD_CHANNELS)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    named = {"all": [EFFECTS], "each": [(name,) for name in EFFECTS], "none": [()]}
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.km * 1000 // JOURNEY_M)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for effects in named.get(arguments.effects, [arguments.effects.split(",")]):
            total = Counter()
            for counts, notes in pool.map(
                partial(
                    judge,
                    effects=effects,
                    damaged=arguments.faults,
                    rate_hz=arguments.rate,
                    channels=arguments.channels,
                ),
                seeds,
            ):
                total.update(counts)
                print(*notes, sep="\n", end="\n" * bool(notes), flush=True)
            name = "all" if effects == EFFECTS else ",".join(effects) or "none"
            print(f"{name}: {summary(total, arguments.km)}", flush=True)
