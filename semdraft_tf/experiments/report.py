"""Formatting of a table's results as Markdown and as JSON."""

import statistics
from collections.abc import Sequence
from typing import Any

from semdraft_tf.evaluation.markdown import format_markdown_table
from semdraft_tf.experiments.setups import Setup
from semdraft_tf.experiments.tables import COLUMNS, TABLES, TableResults


def _format_cell(column: str, seed_rows: list[dict[str, float]]) -> str:
    """Return the mean and standard deviation over seeds, or each seed's value for a p-value."""
    if not (values := [row[column] for row in seed_rows if column in row]):
        return ""
    format_spec = f".{COLUMNS[column][1]}f"
    if column.endswith("_p"):
        return ", ".join(format(p_value, format_spec) for p_value in values)
    mean = format(statistics.mean(values), "+" * column.endswith("_gain") + format_spec)
    return f"{mean} ± {statistics.stdev(values):{format_spec}}" if len(values) > 1 else mean


def format_report(number: int, setup: Setup, seeds: Sequence[int], results: TableResults) -> str:
    """Return table `number` as a Markdown section, with a caption on the training setup."""
    table = TABLES[number]
    header = ["System", *(COLUMNS[column][0] for column in table.columns)]
    rows = [
        [system.label, *(_format_cell(column, seed_rows) for column in table.columns)]
        for system, seed_rows in results.items()
    ]
    seed_label = "mean ± standard deviation of seeds" if len(seeds) > 1 else "seed"
    caption = f"{len(setup.pairs):,} pairs, {setup.config.training.steps:,} steps; "
    caption += f"{seed_label} {', '.join(map(str, seeds))}."
    return f"## Table {number}: {table.title}\n\n{caption}\n\n{format_markdown_table(header, rows)}"


def serialize_results(setup: Setup, seeds: Sequence[int], results: TableResults) -> dict[str, Any]:
    """Return the shared settings and each system's per-seed metrics as a JSON-ready dictionary."""
    systems = {
        system.label: [{"seed": seed} | row for seed, row in zip(seeds, seed_rows, strict=True)]
        for system, seed_rows in results.items()
    }
    settings = setup.config.to_dict()
    del settings["draft"], settings["seed"]
    return {"pairs": len(setup.pairs), "settings": settings, "systems": systems}
