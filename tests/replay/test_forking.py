import multiprocessing
import os
import sys

import pytest

from permway.config.file import Config
from permway.measure.frames.framer import Framer
from permway.measure.measurer import Measurer
from permway.replay import forking, measuring, run
from permway_sim.files import write_route
from tests.support.replays import assert_same_results, dipped_track, write_day

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(scope="module")
def journey(tmp_path_factory):
    folder, track = tmp_path_factory.mktemp("lone"), dipped_track()
    write_route(folder / "route.geojson", track)
    write_day(track, 0, folder / "log.parquet")
    return folder


@pytest.fixture
def replay(journey, tmp_path, monkeypatch):
    """Replays the short log as a long one is, in more blocks than can wait at once."""
    monkeypatch.setattr(run, "_FORKED_FROM_BYTES", 0)
    monkeypatch.setattr(measuring, "_BULK_ROWS", 1)
    monkeypatch.setattr("permway.sources.logs.parquet.BATCH_ROWS", 2000)

    def replayed(jobs, **more):
        config = Config(route=journey / "route.geojson")
        request = run.ReplayRequest(
            logs=[journey / "log.parquet"], out=tmp_path / str(jobs), config=config, jobs=jobs
        )
        return run.replay(request, **more)

    yield replayed
    assert not multiprocessing.active_children()


def test_three_processes_give_the_results_of_one(replay, tmp_path):
    children = []
    replay(1)
    replay(2, progress=lambda *_: children.append(len(multiprocessing.active_children())))
    assert sum(children) > 4 * forking._SLOTS
    assert_same_results(tmp_path / "2", tmp_path / "1")


@pytest.mark.parametrize("stage", [Framer, Measurer])
def test_the_death_of_either_fails_the_journey_and_writes_nothing(replay, tmp_path, monkeypatch, stage):
    monkeypatch.setattr(stage, "finish", lambda _: os._exit(1))
    (failure,) = replay(2).failures
    assert failure.message.endswith("log.parquet: the process that read it died")
    assert not (tmp_path / "2").exists()


def test_an_unexpected_error_arrives_with_its_traceback(replay, monkeypatch):
    monkeypatch.setattr(Measurer, "finish", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError) as raised:
        replay(2)
    assert "measurer.finish()" in raised.value.__notes__[0]


def test_an_interruption_leaves_no_process(replay):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replay(2, progress=interrupt)
