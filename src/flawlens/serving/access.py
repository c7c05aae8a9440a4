"""Who may use the service: whoever has its token or, if it has none, programs on this computer."""

import ipaddress
import secrets
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers


def admit(headers: Headers, token: str | None) -> None:
    if token:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode("latin-1"), token.encode()):
            reason = "Send this service's token, as the header `Authorization: Bearer TOKEN`."
            raise HTTPException(HTTPStatus.UNAUTHORIZED, reason, {"WWW-Authenticate": "Bearer"})
    # A page of another site can make a browser on this computer post here, but not under our own Host and Origin.
    elif not _is_local(host := headers.get("host", "")) or headers.get("origin") not in (None, f"http://{host}"):
        reason = "Without a token this service answers only under a loopback address, and not to other sites' pages."
        raise HTTPException(HTTPStatus.FORBIDDEN, reason)


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False
