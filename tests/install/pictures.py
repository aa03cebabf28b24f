"""Usage: pictures.py FOLDER. Writes noisy grey PNGs of two classes, which a few steps learn to tell apart."""

import random
import struct
import sys
import zlib
from pathlib import Path

SIDE = 28


def chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def png(rows: list[bytes]) -> bytes:
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


random.seed(0)
for split, count in {"train": 64, "test": 16}.items():
    for name, lowest in {"dark": 0, "light": 128}.items():
        folder = Path(sys.argv[1], split, name)
        folder.mkdir(parents=True)
        for index in range(count):
            rows = [bytes(lowest + random.randrange(128) for _ in range(SIDE)) for _ in range(SIDE)]
            (folder / f"{index}.png").write_bytes(png(rows))
