"""Draws docs/performance.svg from the tables of `compare`:  benches/run compare | python3 benches/chart.py"""

import math
import sys

LABELS = {
    "cpu_us_per_request": "CPU per request",
    "p99_us": "p99 latency",
    "wall_ms": "time",
    "peak_rss_mib": "memory",
}
# In pixels.
BAR_LEFT = 150
ROW_HEIGHT = 22
DECADE_WIDTH = 170


def heading(words: list[str], y: int) -> str:
    *title, peer, _berth, _times, _better = words
    return f'<text x="10" y="{y}" font-weight="bold">{" ".join(title)}, against {peer}</text>'


def bar(label: str, ratio: str, y: int) -> list[str]:
    decades = math.log10(float(ratio.replace(",", "")))
    width = max(1, round(DECADE_WIDTH * decades))
    return [
        f'<text x="24" y="{y}">{label}</text>',
        f'<rect x="{BAR_LEFT}" y="{y - 13}" width="{width}" height="16" fill="#2a6f97"/>',
        f'<text x="{BAR_LEFT + width + 6}" y="{y}">{ratio}\N{MULTIPLICATION SIGN}</text>',
    ]


def main() -> None:
    shapes = ['<text x="10" y="20">How many times less Berth uses (log scale)</text>']
    y = 28
    for line in sys.stdin:
        words = line.split()
        if words[-2:] == ["times", "better"]:
            y += ROW_HEIGHT + 6
            shapes.append(heading(words, y))
        elif words and words[0] in LABELS:
            y += ROW_HEIGHT
            shapes += bar(LABELS[words[0]], words[-1], y)

    size = f'width="660" height="{y + 16}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">')
    print('<rect width="100%" height="100%" fill="white"/>')
    print(*shapes, sep="\n")
    print("</svg>")


if __name__ == "__main__":
    main()
