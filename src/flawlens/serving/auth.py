"""Who may use the service: whoever has its token or, if it has none, programs on this computer."""

import ipaddress
import secrets
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers


def authorise(headers: Headers, token: str | None) -> None:
    """Raise 401 if the request's `headers` lack the `token`. Without a token, raise 403 unless the caller is local."""
    if token:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode("latin-1"), token.encode()):
            reason = "Send this service's token, as the header `Authorization: Bearer TOKEN`."
            raise HTTPException(HTTPStatus.UNAUTHORIZED, reason, {"WWW-Authenticate": "Bearer"})
        return
    # A page of another site can make a browser on this computer post here, but not under our own Host and Origin.
    host = headers.get("host", "")
    if not _is_local(host) or headers.get("origin") not in (None, f"http://{host}"):
        reason = "Without a token this service answers only under a loopback address, and not to other sites' pages."
        raise HTTPException(HTTPStatus.FORBIDDEN, reason)


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False
