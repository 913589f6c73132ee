"""Draws docs/performance.svg from the table of times in docs/performance.md.

python3 bench/chart.py
"""

import math
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
LABELS, PLOT, ROW, TOP = 350, 440, 22, 46
LOW, HIGH = 0.06, 2.3


def ratios(page: str) -> list[tuple[str, float, str]]:
    """Returns the case, ratio and target of each row."""
    table = page.split("## Times on the H100\n\n")[1].split("\n\n")[0]
    rows = [[cell.strip(" *") for cell in line.split("|")] for line in table.splitlines()[2:]]
    return [(row[1], float(row[5]), row[6]) for row in rows]


def x_of(ratio: float) -> int:
    return LABELS + round(PLOT * math.log(ratio / LOW) / math.log(HIGH / LOW))


def text(x: int, y: int, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(rows: list[tuple[str, float, str]]) -> str:
    width, bottom = LABELS + PLOT + 50, TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(width // 2, 16, "middle", "Troupe's time ÷ the baseline's on an H100. Left is faster; a black mark is a target."),
    ]
    for tick in (0.1, 0.25, 0.5, 1, 2):
        parts += [f'<path d="M{x_of(tick)} {TOP - 4}V{bottom}" stroke="#ddd"/>', text(x_of(tick), TOP - 9, "middle", f"{tick}×")]
    for i, (case, ratio, target) in enumerate(rows):
        y, (left, right) = TOP + ROW * i, sorted((x_of(1), x_of(ratio)))
        colour = "#5b7fb0" if ratio <= 1 else "#d9913d"
        parts += [
            text(LABELS - 8, y + 15, "end", case),
            f'<rect x="{left}" y="{y + 4}" width="{right - left}" height="14" fill="{colour}"/>',
            text(width - 10, y + 15, "end", f"{ratio:.2f}×"),
        ]
        if target:
            parts.append(f'<path d="M{x_of(float(target))} {y + 1}v20" stroke="black" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    (DOCS / "performance.svg").write_text(draw(ratios(page)), encoding="utf-8")
