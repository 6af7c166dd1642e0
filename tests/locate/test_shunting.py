"""Reversals that no signal shows at once: never a wrong place called sure, and never a sensor blamed."""

import numpy as np
import pytest

from permway.config.settings import Settings
from permway.memory import Draft
from permway_sim import faults
from permway_sim.defects import Dip
from permway_sim.network import Itinerary, Way, branch
from permway_sim.timetable import Move, Timetable, service
from tests.support.placing import (
    CHANNELS,
    POSITION_CHANNELS,
    drive,
    line,
    misses_and_errors_m,
    place,
    route_of,
)
from tests.support.running import run


def moves(start_m, *stops_m):
    return Timetable(start_m, [Move(stop_m, 60, 5) for stop_m in stops_m])


def test_a_reversal_in_a_tunnel_that_nothing_confirms_is_ambiguous_and_updates_no_segment(railway):
    log = drive(railway.main, moves(1200, 2600, 2000), 1)
    outcome = run(log, Settings(position={"learn_references": False}), railway.single)
    reversed_s = log.start_s + log.elapsed_at(2599)
    assert {s.placement for s in outcome.segments if s.time_s > reversed_s + 15} == {"ambiguous"}
    assert len(outcome.states) >= 10
    assert all(state.time_s < reversed_s for state in outcome.states)


@pytest.mark.parametrize("behind_m", [2380, 2440, 2470])
def test_a_dip_ahead_of_a_stop_in_a_tunnel_is_not_taken_for_a_like_one_behind(behind_m):
    dips = [Dip(at_m, 22, "both", 8) for at_m in (behind_m, 3600)]
    track = line(5000, 74, defects=dips, tunnels=[(2950, 4800)])
    log = drive(track, Timetable(0, [Move(3000, 80, 20), Move(5000, 80)]), 2)
    assert misses_and_errors_m(log, route_of(track))[0].max() < 20


@pytest.mark.parametrize("clue", ["a signed speed", "references", "fixes at the far end"])
def test_stops_in_a_tunnel_cost_nothing_where_there_is_a_clue(railway, clue):
    timetable = moves(1200, 2100, 2500, 3500 if clue == "fixes at the far end" else 2900)
    settings = Settings(position={"runs_backwards": "signed"} if clue == "a signed speed" else {})
    memory = railway.memory() if clue == "references" else Draft()
    placed = place(drive(railway.main, timetable, 2), railway.single, memory, settings)
    assert placed.assigned.all()
    assert not placed.misplaced.any()


def test_a_stop_in_the_open_leaves_nothing_ambiguous(railway):
    placed = place(drive(railway.main, service(0, 1700, 80, [500, 1100]), 3), railway.single)
    assert {chainage_map.placement for chainage_map in placed.chainage_maps} == {"mapped"}


@pytest.mark.parametrize(
    "stops_m",
    [(1200, 2400, 2360, 2410), (2300, 2350, 1200)],
    ids=["back and forth at the end", "a short move before the first fix"],
)
def test_short_moves_in_a_tunnel_are_not_misplaced(railway, stops_m):
    placed = place(drive(railway.main, moves(*stops_m), 4), railway.single, railway.memory())
    assert not placed.misplaced.any()
    assert placed.assigned.mean() > 0.8


def test_a_reversal_in_a_tunnel_without_an_odometer_is_not_misplaced(railway):
    placed = place(drive(railway.main, moves(1000, 2300, 500), 5, channels=CHANNELS[1:]), railway.single)
    assert not placed.misplaced.any()
    assert placed.assigned[placed.between(600, 900)].all()


@pytest.mark.parametrize(
    ("stops_m", "channels"),
    [((1500, 1500.3, 300), CHANNELS), ((2000, 2100, 300), ("gnss_speed", *CHANNELS[1:]))],
    ids=["a creep at the start", "no speed until after the reversal"],
)
def test_an_unseen_reversal_is_not_taken_for_swapped_sensors(railway, stops_m, channels):
    log = drive(railway.main, moves(*stops_m), 6, channels=channels)
    placed = place(log, railway.single, railway.memory())
    assert not placed.findings
    assert set(placed.facing[placed.between(300, 1200)]) == {1}


def test_swapped_sensors_are_still_found_after_an_ordinary_start_and_stop(railway):
    log = faults.swapped(drive(railway.main, service(0, 1700, 80, [250]), 7))
    placed = place(log, railway.single, railway.memory())
    assert [finding.kind for finding in placed.findings] == ["sensor_swapped"]


def test_the_scale_of_a_short_reference_is_not_trusted_beyond_it():
    track = line(3000, 8, tunnels=[(400, 1000)])
    placed = place(drive(track, moves(1100, 500, 3000), 8, scale=1.03), route_of(track))
    assert not placed.misplaced.any()
    assert placed.assigned.mean() > 0.95


@pytest.mark.parametrize("seed", range(2))
def test_leaving_the_map_does_not_settle_which_of_two_tracks_it_was(railway, seed):
    spur = branch(railway.main, 1200, "spur", 1500, 37)
    path = Itinerary(Way(railway.main, 0, 1200), Way(spur, 0, 1500))
    placed = place(drive(path, seed=seed, channels=POSITION_CHANNELS), railway.double)
    assert not np.any(placed.assigned)
