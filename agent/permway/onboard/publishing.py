"""Sends a store's waiting messages once, for commands that end by themselves."""

import asyncio
from collections.abc import Sequence

import aiomqtt

from permway.config.uplink import Mqtt
from permway.errors import InputError
from permway.store import Store
from permway.uplink.connection import Broker, RefusedError
from permway.uplink.link import first_error
from permway.uplink.messages import NUMBERED_TOPICS, Queued, Topic
from permway.uplink.sender import send_window


class _StoreBag:
    def __init__(self, store: Store) -> None:
        self._store = store

    def waiting(self, kind: Topic, limit: int) -> list[Queued]:
        return self._store.outbox.waiting(kind, limit)

    def delivered(self, kind: Topic, messages: Sequence[Queued]) -> None:
        with self._store.transaction(durable=False):
            self._store.outbox.mark_delivered((message.stream, message.seq) for message in messages)


def publish_backlog(store: Store, mqtt: Mqtt, vehicle: str) -> int:
    """Returns how many messages the broker took. Call it outside a transaction."""

    async def publish() -> int:
        total = 0
        async with (
            Broker(mqtt).connect(f"permway-{vehicle}-{store.outbox.stream[:6]}") as connection,
            asyncio.TaskGroup() as group,
        ):
            receiving = group.create_task(connection.receive(lambda _request: None))
            await connection.expect_echoes(vehicle)
            for kind in NUMBERED_TOPICS:
                while sent := await send_window(connection, _StoreBag(store), kind):
                    total += len(sent)
            receiving.cancel()
        return total

    try:
        return asyncio.run(publish())
    except* (aiomqtt.MqttError, RefusedError) as errors:
        unsent = store.outbox.backlog()
        raise InputError(
            f"broker {mqtt.address}: {first_error(errors)}; {unsent} messages were not sent"
        ) from None
