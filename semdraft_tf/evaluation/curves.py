"""Training curves."""

import math
from pathlib import Path
from typing import Any

from semdraft_tf.common.errors import InputError
from semdraft_tf.evaluation.plots import Plot, plot_panels
from semdraft_tf.storage.run_directory import RunDirectory

_TITLES = {
    "loss": "Loss",
    "bleu": "BLEU",
    "kl": "KL",
    "cosine": "cos(G(s), t)",
    "lambda": "λ, the weight of the KL",
    "sigma": "σ, the share of G(s)",
    "masked_nll": "Masked-LM NLL",
}
_OMITTED = ("step", "tokens", "tokens_per_second", "perplexity", "learning_rate")
_REQUIRED_LOSS = {"lambda": "kl", "sigma": "cosine"}  # a schedule is logged even if it is unused


def plot_curves(run: Any) -> Plot:
    """Plot BLEU, each loss and the two schedules over training.

    Args:
        run: A run directory, or the history that `fit` returned.

    Returns:
        A Matplotlib figure with one panel for each value.

    Raises:
        InputError: `run` is neither of those, or has no validation or epoch yet.
    """
    if isinstance(run, str | Path):
        entries = RunDirectory(run).open_checkpoints().read_history()
        names = {name for entry in entries for name in entry}
        logs = {name: [entry.get(name, math.nan) for entry in entries] for name in names}
        x, x_label = logs.get("step", []), "Step"
    else:
        logs = getattr(run, "history", run)
        if not isinstance(logs, dict):
            raise InputError("plot_curves takes a run directory's path, or what fit returned")
        epochs = getattr(run, "epoch", range(len(logs.get("loss", ()))))
        x, x_label = [epoch + 1 for epoch in epochs], "Epoch"
    panels, other_names = {}, {x for x in logs if not x.startswith("val_")} - {*_TITLES, *_OMITTED}
    for name, title in (_TITLES | {x: x for x in sorted(other_names)}).items():
        keys = {"training": name, "validation": f"val_{name}"}
        curves = {
            label: logs[key] for label, key in keys.items() if len(logs.get(key, ())) == len(x)
        }
        if x and curves and _REQUIRED_LOSS.get(name, "loss") in logs:
            panels[title] = curves
    if not panels:
        raise InputError("there is nothing to plot before the first validation or epoch")
    return plot_panels(panels, x, x_label)
