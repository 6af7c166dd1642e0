"""A connection to the broker that acknowledges a message only when told to, and reconnects by itself.

It uses paho directly, from the caller's loop: aiomqtt acknowledges a message before it has been read.
Callers see topics as `permway/VEHICLE/...`. The configured prefix is added and removed here.
"""

import logging
import time
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from permway.config.uplink import Mqtt
from permway.uplink.broker_limits import BrokerLimits
from permway.uplink.connection import GREETING_S
from permway.uplink.messages import Topic
from permway.uplink.transport import HangUp, failure_in_words, proxy_settings, send_without_delay, tls_context

log = logging.getLogger(__name__)

NOT_TRIED = "not connected to the broker yet"
_SHARE_PREFIX = "$share/permway-centre/"
# The broker queues messages for an absent centre for a week.
_SESSION_S = 7 * 86_400
_RETRY_S = 0.5
# A batch is committed at once, so these bound how long an alert can wait behind one.
_BATCH_MESSAGES, _BATCH_BYTES = 1000, 1_500_000


class BrokerSubscription:
    """One client. `inbox` holds what is not yet acknowledged, and `problem` says why nothing can come."""

    def __init__(self, mqtt: Mqtt, client_id: str, topics: Sequence[Topic], share: bool) -> None:
        self.inbox: list[MQTTMessage] = []
        self.problem: str | None = NOT_TRIED
        self.connections = 0
        if mqtt.client_id:
            # The last part tells a collector's connections apart. Collectors that share need the rest too.
            own_part = client_id.removeprefix("permway-centre-") if share else client_id.rpartition("-")[2]
            client_id = f"{mqtt.client_id}-{own_part}"
        self._mqtt, self._client_id, self._share = mqtt, client_id, share
        # Retained messages are not sent to a shared subscription, and a status is retained.
        self._filters = [
            (_SHARE_PREFIX if share and topic is not Topic.STATUS else "") + mqtt.on_broker(topic.of("+"))
            for topic in topics
        ]
        self._tls, self._password, self._proxy = tls_context(mqtt), mqtt.password(), proxy_settings(mqtt)
        self._limits = BrokerLimits.stated(None, mqtt)
        self._hang_up: HangUp | None = None
        self._client: Client | None = None
        self._use_old_protocol = mqtt.protocol == "3.1.1"
        self._was_accepted, self._refusal = False, ""
        self._retry_at_s = self._opened_s = 0.0

    @property
    def packet_bytes(self) -> int:
        """The largest packet that the broker takes."""
        return self._limits.packet_bytes

    def socket(self) -> Any:
        """The socket to wait on, or None while there is no connection."""
        return self._client and self._client.socket()

    def read(self) -> None:
        """Fill the inbox with what has arrived, without waiting."""
        if self._client is None:
            # An acknowledgement means something only on the connection that the message came by.
            if not self.inbox and time.monotonic() >= self._retry_at_s:
                self._connect()
            return
        client, size = self._client, sum(len(message.payload) for message in self.inbox)
        while len(self.inbox) < _BATCH_MESSAGES and size < _BATCH_BYTES:
            before = len(self.inbox)
            if client.loop_read() or len(self.inbox) == before:
                break
            size += len(self.inbox[-1].payload)
        client.loop_write()
        client.loop_misc()
        if self._may_be_old() and time.monotonic() > self._opened_s + GREETING_S and client.socket():
            self.socket().close()
            self._lost()
        elif client.socket() is None:
            self._lost()

    def acknowledge(self) -> None:
        """Tell the broker that everything in the inbox is safe."""
        for message in self.inbox:
            if self._client is not None:
                self._client.ack(message.mid, message.qos)
        self.inbox.clear()

    def publish(self, topic: str, payload: bytes) -> None:
        """Send a message if connected. Otherwise it is dropped."""
        if self._client is None or not self._was_accepted:
            return
        topic = self._mqtt.on_broker(topic)
        if self._limits.fits(topic, payload):
            self._client.publish(topic, payload, self._limits.qos)
        else:
            log.warning("a message to %s is over the broker's packet size, and is not sent", topic)

    def close(self) -> None:
        """Disconnect. What was not acknowledged stays with the broker."""
        if self._client is not None:
            self._client.disconnect()

    def _connect(self) -> None:
        options: dict[str, Any] = {}
        version = CallbackAPIVersion.VERSION2
        if self._use_old_protocol:
            client = Client(version, self._client_id, clean_session=False, protocol=MQTTv311, manual_ack=True)
        else:
            client = Client(version, self._client_id, protocol=MQTTv5, manual_ack=True)
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = 2 * _BATCH_MESSAGES
            # A broker keeps dealing a share to an absent member's session, where alerts would lie unread.
            properties.SessionExpiryInterval = 0 if self._share else _SESSION_S
            options = {"clean_start": self._share, "properties": properties}
        client.transport = self._mqtt.transport
        client.ws_set_options(self._mqtt.websocket_path)
        if self._proxy is not None:
            client.proxy_set(**self._proxy.proxy_args)
        if self._tls is not None:
            client.tls_set_context(self._tls)
        if self._mqtt.username:
            client.username_pw_set(self._mqtt.username, self._password)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_publish = self._on_message, self._on_publish
        self._hang_up = HangUp(client)
        self._was_accepted, self._refusal = False, ""
        try:
            client.connect(self._mqtt.host, self._mqtt.tcp_port, self._mqtt.keepalive_s, **options)
        except OSError as error:
            self._retry_later(failure_in_words(error))
            return
        self._client, self._opened_s = client, time.monotonic()
        send_without_delay(client)

    def _may_be_old(self) -> bool:
        """Whether a failure now could mean that the broker speaks only MQTT 3.1.1."""
        settled = self._use_old_protocol or self._was_accepted or self._share or self._mqtt.protocol != "auto"
        return not settled and self._refusal in ("", "unsupported protocol version")

    def _lost(self) -> None:
        self._client = None
        if self._may_be_old():
            self._use_old_protocol = True
        else:
            self._retry_later(
                self._refusal or (self._hang_up.cause if self._hang_up else "the connection closed")
            )

    def _retry_later(self, cause: str) -> None:
        self._use_old_protocol = self._mqtt.protocol == "3.1.1"
        self._retry_at_s = time.monotonic() + _RETRY_S
        self._report(cause)

    def _report(self, problem: str | None) -> None:
        problem = problem and f"broker {self._mqtt.address}: {problem}"
        if problem != self.problem:
            log.log(logging.WARNING if problem else logging.INFO, problem or f"receiving {self._filters[0]}")
        self.problem = problem

    def _on_connect(
        self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, properties: Properties | None
    ) -> None:
        self._hang_up = client.on_log = None
        if reason.is_failure:
            self._refusal = str(reason).lower()
            return
        self._was_accepted = True
        limits = BrokerLimits.stated(properties, self._mqtt)
        if limits != self._limits:
            log.info("broker %s: %s", self._mqtt.address, ", ".join(limits.in_words()) or "no limits")
        self._limits = limits
        limits.impose_on(client)
        if not limits.wildcards:
            self._report("it has no wildcard subscriptions, which the centre needs")
        elif self._share and not limits.shared_subscriptions:
            self._report("it has no shared subscriptions, so collectors cannot share the load")
        else:
            client.subscribe([(topic, limits.qos) for topic in self._filters])

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        message.topic = message.topic.removeprefix(self._mqtt.on_broker("")).encode()
        # Unused, and paho gives them some sixty objects that each sweep for garbage would walk.
        message.properties = None
        self.inbox.append(message)

    def _on_publish(
        self, _client: Client, _data: Any, _mid: int, reason: ReasonCode, _properties: Any
    ) -> None:
        if reason.is_failure:
            log.warning("broker %s: it refuses a request: %s", self._mqtt.address, str(reason).lower())

    def _on_subscribe(
        self, _client: Client, _data: Any, _mid: int, reasons: list[ReasonCode], _properties: Any
    ) -> None:
        refused = [topic for topic, reason in zip(self._filters, reasons, strict=False) if reason.is_failure]
        self.connections += 1
        self._report(f"it refuses {', '.join(refused)}" if refused else None)
