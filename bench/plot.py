"""plot.py IMAGE: draws the speed-ups in bench/results. Needs matplotlib."""

import csv
import sys
from pathlib import Path
from typing import Any

from matplotlib import pyplot

RESULTS = Path(__file__).with_name("results")
OURS, PEER = "#1f6fb2", "#e0912f"
NETWORKS = {"ResNet-50": "conv_resnet50.csv", "EfficientNet-B0": "conv_efficientnet_b0.csv"}


def speedups(name: str, column: str) -> dict[str, float]:
    with (RESULTS / name).open() as file:
        return {
            row["name"]: int(row["first_ns"]) / int(row[column]) for row in csv.DictReader(file)
        }


def draw_layers(axes: Any, title: str, name: str) -> None:
    tuned, peer = speedups(name, "tuned_ns"), speedups(name, "peer_ns")
    names = sorted(tuned, key=tuned.__getitem__)
    top = min(1.7, max(*tuned.values(), *peer.values())) + 0.03
    axes.axhline(1, color="grey", linewidth=0.8)
    axes.plot([peer[name] for name in names], ".", color=PEER, label="as cudnn.benchmark picks")
    axes.plot([tuned[name] for name in names], ".", color=OURS, label="tuned")
    axes.set_ylim(min(peer.values()) - 0.02, top)
    beyond = ", ".join(f"{tuned[name]:.1f}" for name in names if tuned[name] > top)
    label = "layers, by tuned speed-up" + (f" (off the top: {beyond})" if beyond else "")
    axes.set(title=f"{title}'s convolutions", xlabel=label, xticks=[])
    axes.legend(loc="upper left")


def main() -> None:
    figure, (products, *networks) = pyplot.subplots(1, 3, figsize=(14, 4.4), layout="constrained")
    tuned, listed = speedups("gemm.csv", "tuned_ns"), speedups("gemm.csv", "listed_ns")
    names = sorted(tuned, key=tuned.__getitem__)
    products.barh(names, [tuned[name] - 1 for name in names], left=1, color=OURS, label="tuned")
    products.plot([listed[name] for name in names], names, "o", color=PEER, label="best listed")
    products.set(xlim=(0.98, 1.3), title="Products", xlabel="speed-up over the first pick")
    for name in names:
        if tuned[name] > 1.3:
            products.text(1.295, name, f"{tuned[name]:.1f}", color="white", ha="right", va="center")
    products.legend(loc="lower right")

    for layers, (title, name) in zip(networks, NETWORKS.items(), strict=True):
        draw_layers(layers, title, name)
    figure.savefig(sys.argv[1], dpi=90)


if __name__ == "__main__":
    main()
