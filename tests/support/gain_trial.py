"""Five real pipelines with unequal sensors over one simulated track, for the fleet test and its benchmark."""

from dataclasses import replace

import numpy as np

from permway.config.settings import Settings
from permway.memory import Draft
from permway.uplink.messages import Alert, Batch
from permway_sim.defects import Dip
from permway_sim.journey import simulate
from permway_sim.timetable import steady
from permway_sim.track import make_track
from tests.support.centre import on_day
from tests.support.running import route_of, run

DIPS = (Dip(640, 12.0), Dip(1370, 16.0, rail="left"), Dip(2110, 26.0))


def gain_trial(gains, seed, passes=3):
    """The track, the vehicles' messages, and each vehicle's own estimate by segment start."""
    track = make_track(2800, seed, defects=DIPS)
    route, rng = route_of(track), np.random.default_rng(seed)
    messages, own_mm = [], []
    for number, gain in enumerate(gains):
        name, memory, states, sent = f"unit-{number}", Draft(), {}, []
        for lap in range(passes):
            timetable = steady(*((20, 2780) if lap % 2 == number % 2 else (2780, 20)), rng.uniform(90, 140))
            log = simulate(track, timetable, seed=int(rng.integers(1e6)), start_s=on_day(lap + number / 10))
            scaled = {key: gain * values for key, values in log.columns.items() if key.startswith("axle")}
            outcome = run(
                replace(log, columns=log.columns | scaled), Settings(vehicle_id=name), route, memory
            )
            sent += [Alert.from_event(event, vehicle=name) for event in outcome.alerts]
            sent.append(Batch(vehicle=name, segments=outcome.segments))
            states |= {state.start_m: state.sd_mm for state in outcome.states}
        messages += [message.numbered("first", seq) for seq, message in enumerate(sent, 1)]
        own_mm.append(states)
    return track, messages, own_mm


def rms_error_mm(track, estimates_mm):
    errors = [sd_mm - track.true_sd_mm(start_m, start_m + 100) for start_m, sd_mm in estimates_mm.items()]
    return float(np.sqrt(np.mean(np.square(errors))))
