"""A log as the bytes that a train's devices send: serial frames and lines, CAN frames and NMEA."""

from permway_sim.wire.can_traffic import can_traffic
from permway_sim.wire.outlets import CanGateway, Pty, PythonCanBus, TcpServer
from permway_sim.wire.sending import Sender, SerialTrain
from permway_sim.wire.serial_traffic import binary_traffic, frame, nmea_traffic, sentence, text_traffic
from permway_sim.wire.traffic import Delivery, Traffic
from permway_sim.wire.train import wire_up

__all__ = [
    "CanGateway",
    "Delivery",
    "Pty",
    "PythonCanBus",
    "Sender",
    "SerialTrain",
    "TcpServer",
    "Traffic",
    "binary_traffic",
    "can_traffic",
    "frame",
    "nmea_traffic",
    "sentence",
    "text_traffic",
    "wire_up",
]
