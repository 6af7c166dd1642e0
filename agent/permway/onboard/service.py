"""Starts an agent from a configuration, and stops it cleanly."""

import asyncio
import gc
import importlib
import signal
import sqlite3
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from pathlib import Path

from permway.config.file import Config
from permway.config.sources import ReplaySource
from permway.errors import InputError
from permway.model.records import Results
from permway.onboard.agent import Agent
from permway.onboard.buffered_store import BufferedStore
from permway.onboard.updating.trial import Setup
from permway.onboard.updating.updater import Updater
from permway.sources.live import open_sources
from permway.sources.recorder import RawRecorder
from permway.sources.recorder.ring import RAW_FOLDER
from permway.sources.route_file import load_route
from permway.store.database import explained, is_damage
from permway.store.recovery import mark_damaged
from permway.uplink.connection import Broker
from permway.uplink.link import first_error
from permway.uplink.messages import MESSAGE_TYPES


async def run_agent(
    config: Config, stop: asyncio.Event, on_results: Callable[[Results], None] | None = None
) -> None:
    """Run until `stop` is set, then commit what is in hand and send what the link allows."""
    if config.state_dir is None:
        raise InputError("the configuration needs a state_dir, the folder for the store")
    # All that the user supplied is checked before the state is touched.
    broker = Broker(config.mqtt)
    route = load_route(config.route) if config.route else None
    # Left to their first use, these would hold up an alert.
    for kind in MESSAGE_TYPES.values():
        kind.model_rebuild()
    if route or config.updates.centre_key:
        importlib.import_module("filterpy.kalman")
    async with AsyncExitStack() as opened:
        live = await opened.enter_async_context(open_sources(config.sources))
        opened.enter_context(explained(config.state_dir))
        store = opened.enter_context(closing(BufferedStore(config.state_dir, config.storage)))
        recorder = None
        if not isinstance(config.sources[0], ReplaySource):
            recorder = opened.enter_context(
                RawRecorder(config.state_dir / RAW_FOLDER, config.recorder, live.channels)
            )
        updater = None
        if config.updates.centre_key:
            updater = opened.enter_context(Updater(Setup(config, route), live.channels, store))
        # Modules live to the end, and walking them would now and then hold up an alert.
        gc.freeze()
        try:
            await Agent(config, route, live, store, recorder, broker, on_results, updater).run(stop)
        except* (InputError, sqlite3.Error) as errors:
            raise _marking_damage(first_error(errors), config.state_dir) from None


def _marking_damage(error: BaseException, folder: Path) -> BaseException:
    if isinstance(error, sqlite3.Error) and is_damage(error):
        mark_damaged(folder)
    return error


def run_until_signalled(config: Config) -> None:
    """Run an agent until SIGTERM or SIGINT."""

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await run_agent(config, stop)

    asyncio.run(main())
