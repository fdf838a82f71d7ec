"""Who may read the dashboard."""

import hmac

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
