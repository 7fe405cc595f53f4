"""Draw docs/images/benchmarks.svg from the tables of docs/performance.md: python -m tests.benchmarks.chart."""

import matplotlib.pyplot as plt

from tests.support.services import ROOT

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/images/benchmarks.svg"
OURS, BASELINE, PEER = "#1a73b5", "#4d4d4d", "#b8b8b8"


def row(table, label):
    """The cells, by their headings, of the first row with this label in the table whose first heading is `table`."""
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in PAGE.read_text("utf-8").splitlines()]
    start = next(number for number, cells in enumerate(rows) if cells[0] == table)
    found = next(cells for cells in rows[start:] if cells[0].startswith(label))
    return dict(zip(rows[start], found, strict=True))


def draw(axes, title, figures, unit):
    colours = [BASELINE, OURS, *[PEER] * (len(figures) - 2)]
    bars = axes.barh(list(figures), [float(figure) for figure in figures.values()], color=colours)
    axes.bar_label(bars, [f"{figure}{unit}" for figure in figures.values()], padding=4)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xticks([])
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)


if __name__ == "__main__":
    served, turn = row("Times the CPU of the loop by hand", "20 past"), row("In ms", "No history")
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.sans-serif": ["Arial", "DejaVu Sans"]})
    figure, (above, below) = plt.subplots(2, figsize=(7.5, 4.2), height_ratios=[4, 5], layout="constrained")
    draw(
        above,
        "CPU for a served turn, stored in PostgreSQL (less is better)",
        {"By hand": "1"} | {name: served[name] for name in ("skills-di", "openai-agents", "LangChain")},
        "x",
    )
    draw(
        below,
        "CPU for one turn with 20 tools, not stored",
        {name: turn[name] for name in ("Floor", "skills-di", "openai-agents", "LangChain", "pydantic-ai")},
        " ms",
    )
    figure.savefig(CHART, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
