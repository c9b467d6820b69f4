#!/usr/bin/env python3
"""Draws how much faster than its best peer gpucg was, from what compare.py wrote. Needs matplotlib.

python plot_models.py models.json training.json --device H100 -o docs/models.svg
"""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from plot_sweep import OUR_COLOURS, PEER_COLOURS, STYLE


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("reports", nargs="+", type=Path)
    parser.add_argument("--device", required=True, help="the GPU's name, for the title")
    parser.add_argument("-o", "--output", required=True, type=Path)
    options = parser.parse_args()
    speeds = {}
    for row in (row for path in options.reports for row in json.loads(path.read_text())):
        if row["group"] in ("model", "training"):
            us = {name: result["us"] for name, result in row["results"].items()}
            speeds[row["name"]] = min(us["eager"], us["inductor"]) / us["gpucg"]

    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(6.4, 0.9 + 0.3 * len(speeds)), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(list(speeds), list(speeds.values()), 0.65, color=OUR_COLOURS[0])
        axes.bar_label(bars, fmt="%.2fx", padding=3)
        axes.axvline(1, color=PEER_COLOURS[0], linewidth=1.2)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.set_title(f"Speed against the faster of Inductor and eager ({options.device})")
        figure.savefig(options.output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
