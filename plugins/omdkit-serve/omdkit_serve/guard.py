"""Who may ask."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from omdkit_serve.limits import Refusal

TOKEN = "OMDKIT_SERVE_TOKEN"
_OPEN_PATHS = "/health", "/docs", "/openapi.json"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_caller(path: str, headers: dict[bytes, bytes], token: bytes | None) -> None:
    if path in _OPEN_PATHS:
        return
    if token:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if not (scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token)):
            raise Refusal(401, "send the header Authorization: Bearer, with the server's token")
        return
    # Loopback does not keep out a web page in the user's own browser.
    host = headers.get(b"host", b"localhost")
    if not _names_loopback(host) or headers.get(b"origin", b"http://" + host) != b"http://" + host:
        raise Refusal(403, f"a request for another host, or from another site, needs {TOKEN}")


@lru_cache(64)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host.decode()}").hostname)
    except ValueError:
        return False
