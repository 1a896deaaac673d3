"""Draws docs/performance.svg from the tables of `compare`:  benches/run compare | python3 benches/chart.py"""

import math
import sys

MEASURES = {
    "cpu_us_per_request": "CPU per request",
    "p99_us": "p99 latency",
    "wall_ms": "time",
    "peak_rss_mib": "memory",
}
LEFT, ROW, DECADE = 150, 22, 170


def main() -> None:
    shapes, y = ['<text x="10" y="20">How many times less Berth uses (log scale)</text>'], 28
    for words in (line.split() for line in sys.stdin):
        if words[-2:] == ["times", "better"]:
            y += ROW + 6
            shapes.append(f'<text x="10" y="{y}" font-weight="bold">{" ".join(words[:-4])}, against {words[-4]}</text>')
        elif words and words[0] in MEASURES:
            y += ROW
            width = max(1, round(DECADE * math.log10(float(words[-1].replace(",", "")))))
            shapes.append(f'<text x="24" y="{y}">{MEASURES[words[0]]}</text>')
            shapes.append(f'<rect x="{LEFT}" y="{y - 13}" width="{width}" height="16" fill="#2a6f97"/>')
            shapes.append(f'<text x="{LEFT + width + 6}" y="{y}">{words[-1]}×</text>')
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{y + 16}" font-family="sans-serif" font-size="13">'
    )
    print('<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
