"""A train's whole wiring for one log: its sensors on a serial port or a CAN bus, and a GNSS receiver."""

from pathlib import Path
from typing import Any, Literal

from permway_sim.sensors import GNSS_CHANNELS
from permway_sim.wire.can_traffic import can_traffic
from permway_sim.wire.outlets import CanGateway, Outlet, Pty, PythonCanBus, TcpServer
from permway_sim.wire.sending import Sender
from permway_sim.wire.serial_traffic import binary_traffic, nmea_traffic, text_traffic
from permway_sim.wire.traffic import PROMPT, Columns, Delivery, Traffic

Link = Literal["serial", "text", "can", "canfd"]


def wire_up(
    columns: Columns,
    folder: Path,
    link: Link,
    delivery: Delivery = PROMPT,
    can_bus: str | None = None,
    nmea_tcp: bool = False,
) -> Sender:
    """Ports and the DBC file go in `folder`. `can_bus` is python-can's `interface:channel`."""
    sensors = {name: values for name, values in columns.items() if name not in GNSS_CHANNELS}
    wires: list[tuple[Traffic[Any], Outlet[Any]]]
    if link in ("can", "canfd"):
        interface, _, channel = (can_bus or "").partition(":")
        bus = PythonCanBus(interface, channel, fd=link == "canfd") if can_bus else CanGateway()
        wires = [(can_traffic(sensors, folder / "sensors.dbc", delivery, fd=link == "canfd"), bus)]
    else:
        encoding = binary_traffic if link == "serial" else text_traffic
        wires = [(encoding(sensors, delivery), Pty(folder / "sensors.tty"))]
    if "lat" in columns and "lon" in columns:
        wires.append((nmea_traffic(columns, delivery), TcpServer() if nmea_tcp else Pty(folder / "gnss.tty")))
    return Sender(wires)
