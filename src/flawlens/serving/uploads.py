"""Receiving a request's body into a temporary file, within limits of size and time."""

import asyncio
import os
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from flawlens.media.file_types import REFUSED_SUFFIXES

UPLOAD_SECONDS, PAUSE_SECONDS = 120, 10  # at most, since an upload holds a place in the queue
CHUNK_BYTES = 2**20


@asynccontextmanager
async def stored_upload(request: Request, name: str, max_bytes: int) -> AsyncIterator[tuple[Path, str]]:
    """The picture in `request` as a private temporary file, and its name: `name`, or else its name in the form.

    Raises HTTPException if it is over `max_bytes`, stalls, is a wrong form or cannot be stored.
    """
    with ExitStack() as stack:
        try:
            descriptor, place = tempfile.mkstemp(prefix="flawlens-upload-")
            path = Path(place)
            stack.callback(lambda: path.unlink(missing_ok=True))
            with os.fdopen(descriptor, "wb") as file:
                file_name = await _receive(request, file, max_bytes)
            # Many raw photos are known only by their suffix, so the file keeps a suffix that is refused.
            if refused := REFUSED_SUFFIXES.intersection(Path(each).suffix.lower() for each in (name, file_name)):
                path = path.rename(place + min(refused))
        except OSError as error:
            reason = f"The upload cannot be stored: {error.strerror}."
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, reason) from error
        yield path, name or file_name or "picture"


async def _receive(request: Request, file: BinaryIO, max_bytes: int) -> str:
    """Writes the body, or the one file of a form, whose name it then returns."""
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await _from_form(request, file, max_bytes)
    async for chunk in _body_chunks(request, max_bytes):
        file.write(chunk)
    return ""


async def drain_body(request: Request) -> None:
    """Read the rest of `request` before an error response, which a caller with `Connection: close` would else lose."""
    if request.headers.get("connection", "").lower() == "close" and "expect" not in request.headers:
        with suppress(TimeoutError):
            async with asyncio.timeout(PAUSE_SECONDS):
                while not hasattr(request.state, "body_read") and (await request.receive()).get("more_body"):
                    pass


async def _from_form(request: Request, file: BinaryIO, max_bytes: int) -> str:
    try:
        form = await MultiPartParser(request.headers, _body_chunks(request, max_bytes), max_fields=16).parse()
    except (MultiPartException, ValueError, LookupError) as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"The form cannot be read: {error}") from error
    try:
        parts = form.multi_items()
        if len(parts) != 1 or not isinstance(upload := parts[0][1], UploadFile):
            reason = "The form must hold one whole file and nothing else. `name` and `asset` go in the address."
            raise HTTPException(HTTPStatus.BAD_REQUEST, reason)
        while chunk := await upload.read(CHUNK_BYTES):
            file.write(chunk)
        return upload.filename or ""
    finally:
        await form.close()


async def _body_chunks(request: Request, max_bytes: int) -> AsyncGenerator[bytes, None]:
    def check(size: int) -> None:
        if size > max_bytes:
            reason = f"The upload is larger than this service's limit, --max-upload-mb {max_bytes / 10**6:g}."
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)

    check(int(request.headers.get("content-length", 0)))
    size, clock = 0, asyncio.get_running_loop().time
    end = clock() + UPLOAD_SECONDS
    while not hasattr(request.state, "body_read"):
        try:
            async with asyncio.timeout_at(min(end, clock() + PAUSE_SECONDS)):
                message = await request.receive()
        except TimeoutError:
            message = {}
        if not message.get("more_body"):
            request.state.body_read = True
        if message.get("type") != "http.request":
            reason = f"The upload paused for {PAUSE_SECONDS} s, or took more than {UPLOAD_SECONDS} s."
            raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, reason)
        chunk = message.get("body", b"")
        size += len(chunk)
        check(size)
        yield chunk
