"""A run's charts as CSV."""

import csv
import io
from datetime import datetime, timezone
from typing import Any

_HEADING = "run", "series", "game", "time", "steps", "value", "games"


def as_csv(name: str, charts: dict[str, Any]) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(_HEADING)
    for time, steps, _, rate in charts["rates"]:
        writer.writerow([_text(name), "steps_per_second", "", _date(time), int(steps), rate, ""])
    for game, points in charts["scores"].items():
        for time, steps, games, mean in points:
            writer.writerow(
                [_text(name), "mean_score", _text(game), _date(time), int(steps), mean, int(games)]
            )
    return text.getvalue()


def _text(text: str) -> str:
    """A spreadsheet takes a cell with an apostrophe in front for text, and never for a formula."""
    return (
        f"'{text}"
        if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in "\t\r\n"
        else text
    )


def _date(time: float) -> str:
    return datetime.fromtimestamp(time, timezone.utc).isoformat(timespec="seconds")
