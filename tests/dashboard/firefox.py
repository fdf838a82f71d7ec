"""Stock Firefox, which Playwright cannot drive, through WebDriver BiDi."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import aiohttp

# Whatever Firefox would fetch for itself goes to a closed port.
_PREFERENCES = {"network.proxy.type": 1, "network.dns.disablePrefetch": True}
for _scheme in ("http", "ssl"):
    _PREFERENCES |= {f"network.proxy.{_scheme}": "127.0.0.1", f"network.proxy.{_scheme}_port": 9}


def run_in_firefox(profile, url, script):
    """What an async function's body returns on the page, and the errors that the page has met."""
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    flags = "--headless", "--profile", profile, "--remote-debugging-port", "0"
    with subprocess.Popen(["firefox-esr", *flags], stderr=subprocess.PIPE, text=True) as firefox:
        try:
            line = next(line for line in firefox.stderr if "BiDi listening" in line)
            with ThreadPoolExecutor() as apart:  # Playwright has this thread's event loop
                return apart.submit(
                    asyncio.run, _run(line.split()[-1] + "/session", url, script)
                ).result()
        finally:
            firefox.terminate()


async def _run(endpoint, url, script):
    errors = []
    async with aiohttp.ClientSession() as session, session.ws_connect(endpoint) as socket:

        async def ask(method, **params):
            await socket.send_json({"id": 1, "method": method, "params": params})
            while (message := await socket.receive_json(timeout=90))["type"] == "event":
                errors.extend([message["params"]["text"]] * (message["params"]["level"] == "error"))
            return message["result"]

        await ask("session.new", capabilities={})
        await ask("session.subscribe", events=["log.entryAdded"])
        tab = {"context": (await ask("browsingContext.create", type="tab"))["context"]}
        await ask("browsingContext.navigate", **tab, url=url, wait="complete")
        expression = f"(async () => {{{script}}})().then(JSON.stringify)"
        done = await ask("script.evaluate", target=tab, expression=expression, awaitPromise=True)
        return json.loads(done["result"]["value"]), errors
