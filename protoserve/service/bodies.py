"""Reading request bodies within limits, however they are chunked or compressed."""

import asyncio
import zlib
from collections.abc import AsyncGenerator

from starlette.requests import ClientDisconnect, Request

from protoserve.service.messages import Refusal

_PIECE_BYTES = 1 << 20


async def whole_body(request: Request, limit: int, idle_s: float) -> bytes:
    return b"".join([piece async for piece in body_pieces(request, limit, idle_s)])


async def body_pieces(request: Request, limit: int, idle_s: float) -> AsyncGenerator[bytes, None]:
    """The body, unpacked. `limit` holds both before and after unpacking."""
    too_large = Refusal(
        413, f"body: it is larger than the limit of {limit:,} bytes. Send less at once.", "body"
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise Refusal(415, "Content-Encoding: use gzip, deflate or none.", "Content-Encoding")
    unpacker = None if encoding == "identity" else zlib.decompressobj(zlib.MAX_WBITS | 32)
    received = unpacked = 0
    chunks = request.stream()
    try:
        while True:
            async with asyncio.timeout(idle_s):
                chunk = await anext(chunks, None)
            if chunk is None:
                break
            received += len(chunk)
            while chunk:
                piece = unpacker.decompress(chunk, _PIECE_BYTES) if unpacker else chunk
                chunk = unpacker.unconsumed_tail if unpacker else b""
                unpacked += len(piece)
                if max(received, unpacked) > limit:
                    raise too_large
                yield piece
                if chunk:
                    await asyncio.sleep(0)
        if unpacker:
            yield unpacker.flush()
            if not unpacker.eof or unpacker.unused_data:
                raise zlib.error
    except zlib.error:
        raise Refusal(400, f"body: it is not one whole {encoding} stream.", "body") from None
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "body: it stopped arriving. Send it again.", "body") from None
