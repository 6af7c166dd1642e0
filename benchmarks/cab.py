"""Track level from one floor or bogie sensor, on simulated vehicles that have no data sheet.

Each vehicle's springs and dampers are up to 2.5 times off, its load changes by 30 % between passes, and its
sensor and GNSS have the effects of service. Passes alternate in direction, and every other vehicle runs back
with its sensor last. After eight passes, the track gets dips, and the following passes are judged.
"""

import argparse
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import simulated  # noqa: F401  (it makes the tests' helpers importable)

from permway_sim.defects import Dip
from permway_sim.plan import random_curves
from permway_sim.rolling_stock import CARS
from permway_sim.timetable import wandering
from permway_sim.track import make_track
from tests.support.cab_runs import Shuttle, sd_errors, with_reference

EFFECTS = ("sensor-noise", "tilt", "engine", "wheel-creep", "late-fixes", "cant")
CASES = [*((name, "body") for name in CARS), ("flexible", "bogie"), ("articulated", "bogie")]
JUDGED_PASSES = 2  # after the eighth, for the error of the deviation
TRUE_SHARE = 0.9  # of its limit, from which an alert is right
WEAR = {
    "secondary damper": ("secondary_damping_ns_per_m", 0.15),
    "secondary spring": ("secondary_stiffness_n_per_m", 3.0),
    "primary spring": ("primary_stiffness_n_per_m", 0.45),
    "primary damper": ("primary_damping_ns_per_m", 0.1),
}


class Trial:
    def __init__(self, name, source, seed, length_m):
        self.rng, self.is_tram = np.random.default_rng(seed), name == "tram"
        line_kmh = 80 if self.is_tram else 160
        curves = random_curves(0, length_m, line_kmh, seed)
        roughness = self.rng.uniform(0.6, 1.1) * (1.6 if self.is_tram else 1)
        track = make_track(length_m, seed, roughness=roughness, curves=curves, line_speed_kmh=line_kmh)
        self.shuttle = Shuttle(track, CARS[name].far_off(seed), source, seed, effects=EFFECTS)
        self.intervention_mm = 17 if self.is_tram else 10

    def run(self, shuttle=None, track=None, car=None):
        shuttle = shuttle or self.shuttle
        speed_kmh = self.rng.uniform(30, 60) if self.is_tram else self.rng.uniform(70, 140)
        ends_m, is_back = (0, shuttle.track.end_m), shuttle.count % 2
        timetable = wandering(
            *ends_m[:: -1 if is_back else 1], 0.9 * speed_kmh, 1.1 * speed_kmh, self.rng.integers(1e9)
        )
        timetable = replace(timetable, rear_first=bool(is_back and shuttle.seed % 2))
        return shuttle.run(timetable, replace(car or shuttle.car, load=self.rng.uniform(1, 1.3)), track)

    def dips(self):
        places_m = np.arange(600, self.shuttle.track.end_m - 400, 900)
        return [
            Dip(
                at_m + self.rng.uniform(-200, 200),
                self.intervention_mm * self.rng.uniform(1.3, 2),
                "both",
                self.rng.uniform(4, 12),
            )
            for at_m in places_m
        ]


def is_false(finding, track):
    at_m = finding.place.chainage_m
    if finding.kind == "level_d1_sd":
        true = max(track.true_sd_mm(at_m - 50 + by_m, at_m + 50 + by_m) for by_m in (-10, 0, 10))
    else:
        true = np.abs(track.truth["d1_mm"][np.abs(track.truth["chainage_m"] - at_m) <= 25]).max()
    return true < TRUE_SHARE * finding.limit


def is_held(segment, track):
    true_mm = track.true_sd_mm(segment.start_m, segment.end_m, "d1_mm")
    return abs(segment.sd_mm - true_mm) < 1.96 * segment.sd_error_mm


def level_findings(outcome):
    return [
        alert.finding
        for alert in outcome.alerts
        if alert.event != "cleared" and alert.finding.kind.startswith("level_d1")
    ]


def medians(errors):
    return "   ".join(f"{np.median(np.abs(np.concatenate(each))):6.1%}" for each in errors.values())


def judge(arguments, vehicle):
    """One vehicle's lines of the table, its errors, whether each interval held, and its counts."""
    name, source, seed = vehicle
    trial = Trial(name, source, seed, 1000 * arguments.km)
    track, referenced = trial.shuttle.track, trial.shuttle.fork()
    referenced.memory = with_reference(track)
    outcomes = [trial.run() for _ in range(8 + JUDGED_PASSES)]
    after_one = [trial.run(referenced) for _ in range(2)]
    errors = {
        "first": [sd_errors(outcomes[0], track)],
        "blind": [sd_errors(outcome, track) for outcome in outcomes[8:]],
        "reference": [sd_errors(after_one[1], track)],
    }
    held = {}
    for key, some in zip(errors, (outcomes[:1], outcomes[8:], after_one[1:]), strict=True):
        held[key] = [is_held(each, track) for one in some for each in one.segments if each.sd_mm]
    dips = trial.dips()
    dipped = track.with_defects(*dips)
    over_dips = trial.run(trial.shuttle.fork(), dipped)
    peaks_m = np.array(
        [each.place.chainage_m for each in level_findings(over_dips) if each.kind == "level_d1_peak"]
    )
    reported = sum((np.abs(peaks_m - dip.chainage_m) < 25).any() for dip in dips)
    outcomes += [trial.run() for _ in range(arguments.more_passes)]
    judged = [(outcome, track) for outcome in (*outcomes, *after_one)] + [(over_dips, dipped)]
    false = [each for outcome, truth in judged for each in level_findings(outcome) if is_false(each, truth)]
    others = {each.kind for outcome, _ in judged for each in outcome.findings(("sensor_", "vehicle_susp"))}
    trusted = [
        sum(each.sd_mm is not None and not each.estimate for each in outcome.segments)
        for outcome, _ in judged
    ]
    first_trusted = next(
        (index + 1 for index, count in enumerate(trusted[: len(outcomes)]) if count), "never"
    )
    wear = ""
    if not arguments.no_wear:
        part = list(WEAR)[seed % 2 + 2 * (source == "bogie")]
        field, factor = WEAR[part]
        worn = replace(trial.shuttle.car, **{field: getattr(trial.shuttle.car, field) * factor})
        after = [trial.run(car=worn) for _ in range(3)]
        false += [each for outcome in after for each in level_findings(outcome) if is_false(each, track)]
        named = [each.subject for outcome in after for each in outcome.findings("vehicle_susp")]
        wear = f"{part} -> {named}"
    lines = [
        f"{name + ', ' + source:21} {medians(errors)}{first_trusted:>12} {reported:5}/{len(dips):<3}"
        f"{len(false):6}   {sorted(others)}; {wear}",
        *(
            f"    false, seed {seed}: {each.kind} of {each.value:.1f} against {each.limit}, "
            f"at {each.place.chainage_m:.0f} ± {each.place.position_error_m:.0f} m"
            for each in false
        ),
    ]
    return (
        lines,
        errors,
        held,
        Counter(found=reported, dips=len(dips), false=len(false), trusted=sum(trusted)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=700_000)
    parser.add_argument("--seeds", type=int, default=1, help="for each kind of vehicle")
    parser.add_argument("--km", type=float, default=8)
    parser.add_argument("--more-passes", type=int, default=0, help="that are judged only for false alerts")
    parser.add_argument("--only", help="one kind of vehicle")
    parser.add_argument("--no-wear", action="store_true")
    arguments = parser.parse_args()
    print("vehicle, sensor        first  after 8  reference  trusted from  dips    false  others; wear")
    totals = {"first": [], "blind": [], "reference": []}
    held = {key: [] for key in totals}
    counts = Counter()
    vehicles = [
        (name, source, arguments.first_seed + 101 * number + nth)
        for number, (name, source) in enumerate(CASES)
        for nth in range(arguments.seeds)
        if arguments.only in (None, name)
    ]
    with ProcessPoolExecutor() as pool:
        for lines, errors, own_held, own_counts in pool.map(partial(judge, arguments), vehicles):
            print(*lines, sep="\n", flush=True)
            counts.update(own_counts)
            for key in totals:
                totals[key] += errors[key]
                held[key] += own_held[key]
    print(
        f"{'all':21} {medians(totals)}"
        f"{'':12} {counts['found']:5}/{counts['dips']:<3}{counts['false']:6} "
        f"in {counts['trusted'] / 10:.0f} km that could raise an alert"
    )
    print(f"{'95 % intervals held':21}", "   ".join(f"{np.mean(each):6.1%}" for each in held.values()))


if __name__ == "__main__":
    main()
