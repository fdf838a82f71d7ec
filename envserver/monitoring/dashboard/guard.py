"""Who may read the dashboard."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import web

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def check_token(request: web.Request, token: str) -> None:
    """The token is never kept in a cookie, so a page of another site cannot make use of it."""
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    given = request.query.get("token") or (bearer if scheme.lower() == "bearer" else "")
    if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        raise web.HTTPUnauthorized(
            text="This dashboard needs its token. `envserver status` prints the whole link.\n",
            headers={"WWW-Authenticate": "Bearer"},
        )


def check_local(request: web.Request) -> None:
    """Refuse requests that a browser on this machine makes for a page of another site.

    This guards a dashboard that has no token. A site that has pointed its own name at 127.0.0.1
    (DNS rebinding) shows in the Host header, and any other site shows in Origin.
    """
    host = request.headers.get("Host", "localhost")
    if not _is_loopback(host):
        raise web.HTTPForbidden(
            text="This dashboard answers to localhost only. For other names, give it a "
            "--dashboard-token.\n"
        )
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise web.HTTPForbidden(text="This dashboard does not answer other sites' pages.\n")


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
