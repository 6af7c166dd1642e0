"""Finds the binary frames in a stream of bytes. No I/O. The format is in docs/devices.md."""

import struct
from collections import Counter
from typing import NamedTuple
from zlib import crc32

SYNC = b"\xa5\x5a"
VERSION = 1
MAX_PAYLOAD_BYTES = 4096
_HEADER = struct.Struct("<2xBBBI")
_CRC_BYTES = 4
# What CRC-32 gives over any data followed by its own little-endian CRC.
_CRC_RESIDUE = 0x2144DF1C


class Frame(NamedTuple):
    counter: int
    rows: int
    payload: bytes


class FrameParser:
    """It holds less than one frame, and the frames found do not depend on how the bytes were cut."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._rest = b""

    def feed(self, chunk: bytes) -> list[Frame]:
        data, frames = self._rest + chunk, []
        at = used = 0
        while (start := data.find(SYNC, at)) >= 0 and start + _HEADER.size <= len(data):
            version, row_bytes, rows, counter = _HEADER.unpack_from(data, start)
            end = start + _HEADER.size + row_bytes * rows + _CRC_BYTES
            # A false start may hide a true one, so the search goes on from the next byte.
            at = start + 1
            if version != VERSION or not row_bytes * rows:
                self._counts["bad_frames"] += 1
            elif row_bytes * rows > MAX_PAYLOAD_BYTES:
                self._counts["oversized"] += 1
            elif end > len(data):
                break
            elif crc32(data[start + len(SYNC) : end]) != _CRC_RESIDUE:
                self._counts["bad_frames"] += 1
            else:
                frames.append(Frame(counter, rows, data[start + _HEADER.size : end - _CRC_BYTES]))
                at, used = end, used + end - start
        if start < 0:
            start = max(at, len(data) - data.endswith(SYNC[:1]))
        if start > used:
            self._counts["skipped_bytes"] += start - used
        self._rest = data[start:]
        return frames
