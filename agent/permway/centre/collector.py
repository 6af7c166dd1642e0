"""The collector's loop: receive, commit, acknowledge, and do the upkeep in the time that is left."""

import logging
import select
import threading
import time

from sqlalchemy import delete

from permway.centre import ledger, samples, traces
from permway.centre.database import UNAVAILABLE, Database, cause, upsert
from permway.centre.intake import Intake
from permway.centre.link import NOT_TRIED, BrokerSubscription
from permway.centre.parsing import Delivery
from permway.centre.regrading import follow_commissioning
from permway.centre.review import return_from_shelf, review_stale
from permway.centre.schema import collectors
from permway.centre.segment_updates import add_new_passes, rebuild_states
from permway.centre.settings import CentreConfig
from permway.centre.track_limits import TrackLimits
from permway.uplink.messages import Topic

log = logging.getLogger(__name__)

# A collector that has not written its row for this long is taken to have stopped.
SILENT_S = 15.0
# How often the heartbeat is written and the upkeep done.
_TICK_S = 1.0
# Under a backlog, segment states still get one round this often.
_STARVED_S = 5.0
# The longest wait for a message, which is also how soon a stop is noticed.
_IDLE_S = 0.1
# With no idle moment for this long, it has more to do than ordinary running brings.
_BUSY_S = 0.3
# Mosquitto lets an MQTT 3.1.1 client have this many unacknowledged.
_BACKLOG_MESSAGES = 20
# A stopped collector's row is removed after this long.
_FORGET_S = 3600.0
# A connection that has not been emptied for this long is behind. It is well within the clocks' tolerance.
_BEHIND_S = 30.0
# Short, since alerts are waiting.
_DATABASE_RETRY_S = 0.5


class _QueueWatch:
    """Tells whether what a connection delivers may have waited at the broker, or for the database."""

    def __init__(self) -> None:
        self._is_live = False
        self._connections = 0
        self._interrupted_s = self._delivered_s = self._empty_s = time.monotonic()

    def may_have_waited(self, link: BrokerSubscription) -> bool:
        """Call it after each read."""
        now_s = time.monotonic()
        if link.problem or link.connections != self._connections or now_s > self._empty_s + _BEHIND_S:
            self._is_live, self._connections = False, link.connections
            self._interrupted_s = self._delivered_s = now_s
        if link.inbox:
            self._delivered_s = now_s
        else:
            self._empty_s = now_s
            # A pause shows that the queue has been sent. A large fleet leaves none, so time must do.
            self._is_live |= now_s >= self._delivered_s + _IDLE_S or now_s > self._interrupted_s + _BEHIND_S
        return not self._is_live


def catch_up(database: Database, limits: TrackLimits, now_s: float) -> bool:
    """One short round of the work that new passes leave behind. Returns whether there was any."""
    with database.write() as connection:
        done = add_new_passes(connection, limits)
    with database.write() as connection:
        done += rebuild_states(connection, limits)
    with database.write() as connection:
        follow_commissioning(connection)
        done += review_stale(connection, limits, now_s)
    return done > 0


class Collector:
    """Takes the fleet's messages from the broker into the database, in one thread."""

    def __init__(self, database: Database, config: CentreConfig, limits: TrackLimits, name: str) -> None:
        # Set once it has subscribed, or has found that it cannot.
        self.tried = threading.Event()
        self._database, self._limits, self._name = database, limits, name
        self._intake = Intake(database, limits)
        # Alerts have a connection of their own, so that they never queue behind a fleet's backlog.
        groups = {"a": (Topic.ALERTS, Topic.STATUS, Topic.REPLIES), "b": (Topic.SEGMENTS, Topic.PROFILES)}
        self._links = [
            BrokerSubscription(config.mqtt, f"permway-centre-{name}-{suffix}", topics, config.share)
            for suffix, topics in groups.items()
        ]
        self._watches = [_QueueWatch() for _ in self._links]
        self._connections = 0
        self._tick_at_s = self._worked_s = 0.0
        self._told: str | None = ""
        self._has_work = True
        self._has_backlog = False
        self._idle_s = time.monotonic()

    def is_behind(self) -> bool:
        """Whether messages or segment states have been waiting without a break. Any thread may ask."""
        return time.monotonic() > self._idle_s + _BUSY_S

    def run(self, stop: threading.Event) -> None:
        """Collect until told to stop. No failure ends it."""
        while not stop.is_set():
            try:
                self._turn()
            except UNAVAILABLE as error:
                log.warning("database: %s", cause(error))
                stop.wait(_DATABASE_RETRY_S)
            except Exception:
                # The page shows a banner if this keeps the heartbeat from being written.
                log.exception("the collector failed, and carries on")
                stop.wait(_TICK_S)
        for link in self._links:
            link.close()

    def _turn(self) -> None:
        sockets = [link.socket() for link in self._links if link.socket() is not None]
        select.select(sockets, [], [], 0 if self._has_work else _IDLE_S)
        for link, watch in zip(self._links, self._watches, strict=True):
            link.read()
            queued = watch.may_have_waited(link)
            self._has_backlog = len(link.inbox) >= _BACKLOG_MESSAGES
            if link.inbox:
                self._intake.take(
                    [Delivery(m.topic, bytes(m.payload), m.retain, queued) for m in link.inbox], time.time()
                )
                link.acknowledge()
                self._has_work = True
        problem = next((link.problem for link in self._links if link.problem), None)
        if problem != self._told or time.monotonic() >= self._tick_at_s:
            self._tick(problem, time.time())
        # A broker's queue is short and forgets, so emptying it comes first. Passes are safe while they wait.
        if self._has_work and (not self._has_backlog or time.monotonic() > self._worked_s + _STARVED_S):
            self._has_work = catch_up(self._database, self._limits, time.time())
            self._worked_s = time.monotonic()
        if not self._has_work:
            self._idle_s = time.monotonic()

    def _tick(self, problem: str | None, now_s: float) -> None:
        """The upkeep: gaps, requests to vehicles, expired shelving and the heartbeat."""
        connections, requests = sum(link.connections for link in self._links), []
        with self._database.write() as connection:
            ledger.settle(connection, now_s)
            if connections != self._connections:
                ledger.ask_soon(connection, now_s)
            # While messages queue at the broker, a gap may only be one of those.
            if problem is None and not self._has_backlog:
                ledger.ask_for_gaps(connection, now_s)
            if problem is None:
                requests = ledger.take_requests(connection) + traces.take_due_requests(connection, now_s)
                requests += samples.take_due_requests(connection, now_s)
            return_from_shelf(connection, now_s)
            upsert(connection, collectors, [{"name": self._name, "seen_s": now_s, "problem": problem}])
            connection.execute(delete(collectors).where(collectors.c.seen_s < now_s - _FORGET_S))
        # One that is lost from here on leaves its gap open, and so is made again.
        for topic, payload in requests:
            self._links[0].publish(topic, payload)
        self._connections, self._told = connections, problem
        self._tick_at_s = time.monotonic() + _TICK_S
        # Imports, operators and other collectors leave work too.
        self._has_work = True
        if all(link.problem != NOT_TRIED for link in self._links):
            self.tried.set()
