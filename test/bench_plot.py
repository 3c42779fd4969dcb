"""Plots the output of BenchmarkBlockSize, from stdin to the named file."""

import re
import sys
from collections import defaultdict

from matplotlib.figure import Figure

costs = defaultdict(dict)
for channels, rows, rate in re.findall(r"channels=(\d+)/rows=(\d+).*?([\d.]+) Msamples/cpu-s", sys.stdin.read()):
    costs[int(channels)][int(rows)] = 1000 / float(rate)
assert costs, "the benchmark printed no figures"

figure = Figure(figsize=(7, 3.8), layout="constrained")
axes = figure.subplots()
for (channels, by_rows), marker in zip(costs.items(), "osD^", strict=True):
    axes.loglog(list(by_rows), list(by_rows.values()), marker=marker, markersize=4, label=f"{channels} channels")
    print(channels, {rows: round(cost, 1) for rows, cost in by_rows.items()})
axes.set(xlabel="samples in a block", ylabel="CPU nanoseconds a sample")
axes.set_title("Frames through the synced spool into Kafka batches")
axes.xaxis.set_major_formatter("{x:,.0f}")
axes.yaxis.set_major_formatter("{x:,.0f}")
axes.grid(alpha=0.3)
axes.legend()
figure.savefig(sys.argv[1], dpi=110)
