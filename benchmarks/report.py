"""Tables and the chart."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from benchmarks.contenders import OURS

_COLOURS = ("#0b62d6", "#5f6b7a", "#98a2b0", "#cbd2db")


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown. Numbers are rounded to whole ones, so give a string for anything finer."""

    def line(cells: Iterable[object]) -> str:
        texts = (f"{c:,.0f}" if isinstance(c, int | float) else str(c) for c in cells)
        return f"| {' | '.join(texts)} |"

    rule = "|---|" + "---:|" * (len(heading) - 1)
    return "\n".join([line(heading), rule, *map(line, rows)])


def times(ratio: float) -> str:
    return f"{ratio:.1f}x"


def lead(rates: Mapping[str, float]) -> float:
    """envserver's rate over the fastest peer's."""
    return rates[OURS] / max(rate for name, rate in rates.items() if name != OURS)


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
        bars = axes.bar(spots, heights, width, label=name, color=colour)
        if name == OURS:
            axes.bar_label(bars, [times(lead(each)) for each in rates.values()], padding=2)
    axes.set_xticks(range(len(rates)), list(rates))
    axes.tick_params(length=0)
    axes.margins(x=0.01, y=0.12)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylabel("agent steps/s")
    axes.set_title(title, loc="left", fontsize=11)
    axes.grid(axis="y", color="#e6e9ee")
    axes.set_axisbelow(True)
    for side in ("top", "right", "left"):
        axes.spines[side].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(names), frameon=False)
    figure.savefig(path)
