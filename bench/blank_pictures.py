"""Square pictures of one colour. Their files are tiny, however much memory they take when decoded."""

import struct
import zlib


def png(side: int) -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)  # a bit of grey for each pixel
    rows = zlib.compress(bytes((1 + (side + 7) // 8) * side))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def jpeg(side: int) -> bytes:
    """Each Huffman table has one code, so a block takes two bits."""

    def segment(marker: int, content: bytes) -> bytes:
        return struct.pack(">BBH", 255, marker, len(content) + 2) + content

    tables = segment(0xDB, b"\0" + b"\1" * 64) + b"".join(segment(0xC4, bytes([i, 1]) + bytes(16)) for i in (0, 16))
    frame = segment(0xC0, struct.pack(">BHHB", 8, side, side, 1) + b"\x01\x11\x00")
    scan = segment(0xDA, b"\x01\x01\x00\x00\x3f\x00") + bytes((((side + 7) // 8) ** 2 + 3) // 4)
    return b"\xff\xd8" + tables + frame + scan + b"\xff\xd9"


def webp(side: int) -> bytes:
    """Lossless, with one symbol in each of the five prefix codes, so a pixel takes no bits."""
    bits = (side - 1) | (side - 1) << 14 | 0x11111 << 35
    content = b"\x2f" + bits.to_bytes(9, "little")
    return b"RIFF" + struct.pack("<I", 12 + len(content)) + b"WEBPVP8L" + struct.pack("<I", len(content)) + content
