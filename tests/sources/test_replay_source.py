import asyncio
import time

import numpy as np
import pytest
from pydantic import ValidationError

from permway.config.file import Config
from permway.config.logs import LogOptions
from permway.sources.live import open_sources
from permway.sources.logs import open_log
from permway_sim.files import write_table
from tests.support.wire import channel, configs, ramp

SERIAL = {"kind": "serial", "port": "a", "rate_hz": 500, "fields": ["body_z"]}


def test_a_replay_gives_the_logs_own_samples_at_its_pace_and_ends(tmp_path):
    columns = ramp(20) | {"speed": np.full(4000, 20.0)}
    columns["time"][3000:] += 3600
    path = write_table(columns, tmp_path / "log.parquet")

    async def play():
        async with open_sources(configs([{"kind": "replay", "path": path, "speedup": 50}])) as live:
            return [block async for block in live.blocks()], live.health()

    started_s = time.monotonic()
    blocks, (health,) = asyncio.run(play())
    assert time.monotonic() - started_s > 0.35
    logged = list(open_log([path], LogOptions()).blocks())
    for name in columns.keys() - {"time"}:
        assert np.array_equal(channel(blocks, name), channel(logged, name))
    assert len(blocks) > len(logged)
    assert np.all(np.diff([block.until_s for block in blocks]) >= 0)
    assert (health.state, blocks[-1].utc_offset_s) == ("ended", 0)


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        ([SERIAL, {"kind": "replay", "path": "a"}], "must be the only source"),
        ([SERIAL, SERIAL], "two sources have the channel 'body_z'"),
        ([SERIAL | {"clock": "device"}, {"kind": "nmea", "port": "b"}], "must be the only source"),
        ([SERIAL | {"fields": ["body_q"]}], "'body_q' is not a channel"),
        ([SERIAL | {"fields": ["body_z", "lat", "lon"]}], "lat needs type i32 or f64"),
        ([SERIAL, {"kind": "nmea"}], "either port"),
        ([{"kind": "nmea", "port": "b"}], "no source has an acceleration"),
    ],
)
def test_sources_that_cannot_work_are_refused(sources, cause):
    with pytest.raises(ValidationError, match=cause):
        Config.model_validate({"sources": sources})
