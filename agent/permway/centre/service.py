"""Runs one centre: the collector, the webhook, gains, forecasts and the web server, each in a thread."""

import fcntl
import gc
import importlib
import logging
import secrets
import signal
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import uvicorn

from permway.centre.accounts import all_users
from permway.centre.calibrating import calibrate_if_due
from permway.centre.collector import Collector
from permway.centre.database import UNAVAILABLE, Database, cause, database_url
from permway.centre.distribution.distributor import Distributor
from permway.centre.forecasting import Forecaster
from permway.centre.regrading import regrade_if_changed
from permway.centre.retention import Summariser
from permway.centre.settings import CentreConfig, is_loopback
from permway.centre.track_limits import TrackLimits
from permway.centre.web.app import create_app
from permway.centre.web.context import Centre
from permway.centre.webhook import Notifier
from permway.errors import InputError
from permway.locate.route import Route
from permway.sources.route_file import load_route

log = logging.getLogger(__name__)

# How often each background job looks for work. A notice is urgent, and a gain is not.
_CALIBRATE_S, _FORECAST_S, _NOTIFY_S = 3.0, 0.5, 0.2
_DISTRIBUTE_S, _WRITE_BACK_S = 0.5, 0.1
_SUMMARISE_S = 60.0
# A job waits this long after the database was away, and longer after a fault that would only repeat.
_DATABASE_RETRY_S, _FAULT_RETRY_S = 5.0, 30.0
# The page starts after this long even if the broker has not answered.
_FIRST_CONNECTION_S = 5.0
# Longer than a webhook's post can take.
_STOP_S = 15.0


@contextmanager
def _own_name(data_dir: Path) -> Iterator[str]:
    """The name that the broker keeps this centre's session under, held against a second centre."""
    data_dir.mkdir(parents=True, exist_ok=True)
    with (data_dir / "collector-name").open("a+", encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{data_dir}: another centre is running on this folder") from None
        file.seek(0)
        if not (name := file.read().strip()):
            print(name := secrets.token_hex(3), file=file, flush=True)
        yield name


def _listen(config: CentreConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        listener = socket.create_server((config.host, config.port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {config.host}:{config.port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _web_server(centre: Centre) -> uvicorn.Server:
    config = centre.config
    options = uvicorn.Config(
        create_app(centre),
        log_config=None,
        log_level="warning",
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=3,
        proxy_headers=bool(config.trusted_proxies),
        forwarded_allow_ips=[str(network) for network in config.trusted_proxies],
        ssl_certfile=config.tls_cert,
        ssl_keyfile=config.tls_key,
    )
    try:
        options.load()
    except OSError as error:
        problem = "not a PEM certificate with its key" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{config.tls_cert}: {problem}") from error
    return uvicorn.Server(options)


@contextmanager
def serving(database: Database, config: CentreConfig, route: Route | None) -> Iterator[str]:
    """Runs the page and the API, and yields their address."""
    with _listen(config) as listener:
        port = listener.getsockname()[1]
        server = _web_server(Centre(database, config.model_copy(update={"port": port}), route))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        host = f"[{config.host}]" if ":" in config.host else config.host
        try:
            yield f"{'https' if config.tls_cert else 'http'}://{host}:{port}/"
        finally:
            server.should_exit = True
            thread.join()


def _check_exposure(config: CentreConfig, database: Database) -> None:
    if not config.is_exposed:
        return
    exposure = (
        "the centre is behind a proxy" if is_loopback(config.host) else f"{config.host} is not loopback"
    )
    with database.read() as connection:
        if not all_users(connection):
            raise InputError(
                f"{exposure}, so it needs sign-in, and there are no users yet: "
                "add one with 'permway centre user NAME --role operator'"
            )
    if config.tls_cert is None and not config.trusted_proxies:
        log.warning("passwords will cross the network unencrypted: set tls_cert, or put a TLS proxy in front")


def _repeat(job: Callable[[float], bool | None], pause_s: float, stop: threading.Event) -> None:
    """Run a job until told to stop, pausing whenever it has nothing more to do."""
    while not stop.is_set():
        try:
            if not job(time.time()):
                stop.wait(pause_s)
        except UNAVAILABLE as error:
            log.warning("database: %s", cause(error))
            stop.wait(_DATABASE_RETRY_S)
        except Exception:
            log.exception("a background job failed, and will be tried again")
            stop.wait(_FAULT_RETRY_S)


@contextmanager
def running_centre(config: CentreConfig) -> Iterator[str]:
    """Yields the page's address, once the collector has subscribed or found the broker away."""
    with ExitStack() as stack:
        route = load_route(config.route) if config.route else None
        name = stack.enter_context(_own_name(config.data_dir))
        database = stack.enter_context(closing(Database(database_url(config.data_dir, config.database))))
        _check_exposure(config, database)
        # Left to the first segment, this import would hold up alerts for a second.
        importlib.import_module("filterpy.kalman")
        limits = TrackLimits(config.limits, route)
        if route and (warning := config.limits.unknown_tracks(route.by_name)):
            log.warning("%s", warning)
        with database.write() as connection:
            regrade_if_changed(connection, limits)
        collector, stop = Collector(database, config, limits, name), threading.Event()
        notifier = config.webhook and Notifier(database, config.webhook)

        def start(target: Callable[..., object], *arguments: object) -> None:
            thread = threading.Thread(target=target, args=arguments, daemon=True)
            thread.start()
            stack.callback(thread.join, _STOP_S)
            stack.callback(stop.set)

        start(collector.run, stop)
        start(_repeat, lambda now_s: calibrate_if_due(database, now_s), _CALIBRATE_S, stop)
        start(_repeat, Forecaster(database, collector.is_behind).work_if_rested, _FORECAST_S, stop)
        distributor = stack.enter_context(closing(Distributor(database, config, name)))
        start(_repeat, distributor.work, _DISTRIBUTE_S, stop)
        if database.is_sqlite:
            start(_repeat, lambda _: database.write_back(), _WRITE_BACK_S, stop)
        if config.keep_whole_days:
            start(_repeat, Summariser(database, config.keep_whole_days).work_and_rest, _SUMMARISE_S, stop)
        if notifier:
            start(_repeat, notifier.send_next, _NOTIFY_S, stop)
        # Whoever sees the page answer can publish at once and lose nothing.
        collector.tried.wait(_FIRST_CONNECTION_S)
        yield stack.enter_context(serving(database, config, route))


def run_centre(config: CentreConfig) -> None:
    """Until SIGINT or SIGTERM."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("permway").setLevel(logging.INFO)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with running_centre(config) as address:
        # Batches make many short-lived objects, and each sweep would otherwise walk all the imported code.
        gc.freeze()
        gc.set_threshold(50_000)
        print(f"The control centre is at {address}", flush=True)
        stop.wait()
