"""Draws docs/accuracy.svg from calibration/left-out.csv. Needs matplotlib."""

import csv
from pathlib import Path

import matplotlib.pyplot as plt

FOLDER = Path(__file__).parent
FOLDS = {"suite": "Its suite left out of the fit", "model": "Its model left out of the fit"}


def main() -> None:
    with (FOLDER / "left-out.csv").open(newline="") as file:
        runs = list(csv.DictReader(file))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "runcast"})
    figure, panels = plt.subplots(1, 2, figsize=(10, 5.8), sharey=True, layout="constrained")
    families = sorted({run["family"] for run in runs})
    for panel, (fold, title) in zip(panels, FOLDS.items(), strict=True):
        panel.plot([0.03, 300], [0.03, 300], color="0.6", linewidth=0.8)
        for index, family in enumerate(families):
            own = [run for run in runs if run["family"] == family]
            measured = [float(run["measured_s"]) for run in own]
            predicted = [float(run[f"left_out_s.{fold}"]) for run in own]
            marker = "o" if index < 10 else "^"
            panel.loglog(measured, predicted, marker, markersize=3, alpha=0.7, label=family)
        panel.set(title=title, xlabel="Measured step, s")
    panels[0].set_ylabel("Predicted step, s")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(FOLDER.parent / "docs/accuracy.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
