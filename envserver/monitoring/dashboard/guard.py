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
    """There is no cookie, so another site's page has nothing that it could borrow."""
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    given = request.query.get("token") or (bearer if scheme.lower() == "bearer" else "")
    if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        raise web.HTTPUnauthorized(
            text="This dashboard needs its token. `envserver status` prints the whole link.\n",
            headers={"WWW-Authenticate": "Bearer"},
        )


def check_local(request: web.Request) -> None:
    """With no token, refuse what a browser on this machine sends for another site's page.

    A page that has pointed its own name at 127.0.0.1 shows in Host, and any other in Origin.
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
