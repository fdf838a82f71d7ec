"""Tables and the chart."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.contenders import OURS, PEERS

_COLOURS = ("#6aa5f0", "#0b62d6", "#5f6b7a", "#b4bcc8")
_LINE_COLOURS = ("#0b62d6", "#1a9c6b", *_COLOURS[:1], *_COLOURS[2:])


def rounded(number: float) -> str:
    """To two significant digits, which is all that the noise supports."""
    return f"{float(f'{number:.2g}'):,.10g}"


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown. Numbers are rounded to two significant digits, so give any others as strings."""

    def line(cells: Iterable[object]) -> str:
        texts = (rounded(c) if isinstance(c, int | float) else str(c) for c in cells)
        return f"| {' | '.join(texts)} |"

    rule = "|---|" + "---:|" * (len(heading) - 1)
    return "\n".join([line(heading), rule, *map(line, rows)])


def times(ratio: float) -> str:
    return f"{ratio:.1f}" if ratio >= 2 else f"{ratio:.2f}"


def speed_up(rates: Mapping[str, float], ours: str) -> float:
    """The rate of one kind of envserver's pools, divided by the fastest peer's."""
    return rates[ours] / max(rate for name, rate in rates.items() if name in PEERS)


def draw_chart(rates: Mapping[str, Mapping[str, float]], title: str, path: Path) -> None:
    """`rates` is by game, then by contender."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.3), dpi=110, layout="constrained")
    axes = figure.subplots()
    names = list(next(iter(rates.values())))
    width = 0.84 / len(names)
    for place, (name, colour) in enumerate(zip(names, _COLOURS, strict=False)):
        offset = (place - (len(names) - 1) / 2) * width
        spots = [game + offset for game in range(len(rates))]
        heights = [each[name] for each in rates.values()]
        bars = axes.bar(
            spots,
            heights,
            width,
            label=f"envserver, {name.lower()}" if name in OURS else name,
            color=colour,
        )
        if name in OURS:
            axes.bar_label(
                bars,
                [f"{speed_up(each, name):.1f}x" for each in rates.values()],
                padding=2,
                fontsize=7,
            )
    axes.set_xticks(range(len(rates)), list(rates))
    axes.margins(x=0.01, y=0.12)
    _finish(figure, axes, title, path)


def draw_lines(
    counts: Sequence[int], rates: Mapping[str, Sequence[float]], title: str, path: Path
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for (name, heights), colour in zip(rates.items(), _LINE_COLOURS, strict=False):
        axes.plot(counts, heights, "o-", label=name, color=colour)
    axes.set_xticks(counts)
    axes.set_xlabel("threads, or workers")
    axes.set_ylim(0)
    _finish(figure, axes, title, path)


def draw_curves(
    runs: Mapping[str, Sequence[Sequence[tuple[float, float]]]], title: str, path: Path
) -> None:
    """A panel for each name, with the score of each of its runs against the seconds."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3 * len(runs), 3), dpi=110, layout="constrained")
    figure.suptitle(title)
    for place, (name, curves) in enumerate(runs.items(), 1):
        axes = figure.add_subplot(1, len(runs), place, title=name, xlabel="seconds")
        for curve in curves:
            axes.plot(*zip(*curve, strict=True), color=_LINE_COLOURS[0], alpha=0.6)
    figure.axes[0].set_ylabel("mean score of the last 100 games")
    figure.savefig(path)


def _finish(figure: Any, axes: Any, title: str, path: Path) -> None:
    axes.tick_params(length=0)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylabel("agent steps/s")
    axes.set_title(title, loc="left", fontsize=11)
    axes.grid(axis="y", color="#e6e9ee")
    axes.set_axisbelow(True)
    for side in ("top", "right", "left"):
        axes.spines[side].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    figure.savefig(path)
