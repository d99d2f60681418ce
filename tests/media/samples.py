"""Small files in real formats, and the blocks that carry them."""

import struct
import zlib
from base64 import b64encode
from random import Random


def png(seed=0, side=20):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    random = Random(seed)
    rows = b"".join(b"\0" + random.randbytes(side * 3) for _ in range(side))
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")


def encoded(data):
    return b64encode(data).decode()


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{encoded(data)}"


def asking(*blocks):
    return [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, *blocks]}]


def image_block(url):
    return {"type": "image_url", "image_url": {"url": url}}


CAT, DOG = png(1), png(2)
PDF = b"%PDF-1.4\n" + Random(3).randbytes(500)
WAV = b"RIFF\x24\x01\0\0WAVEfmt " + bytes(300)
ADDRESS = "https://example.com/cat.png"
