"""Reading the page."""

import base64

import cv2
import numpy as np

from tests.daemons import wait_until

PICTURE = "c => c.toDataURL()"


def part(page, name):
    return page.locator(f".pool [data-part={name}]").first


def figure(page, name):
    return int(part(page, name).text_content().replace(",", ""))


def pixels(canvas):
    png = base64.b64decode(canvas.evaluate(PICTURE).partition(",")[2])
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def until(page, condition):
    """Playwright hears of events only while it is called."""
    wait_until(lambda: page.wait_for_timeout(150) or condition(), 60)
