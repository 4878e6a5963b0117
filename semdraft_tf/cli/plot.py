"""Plot a run's training curves, or the cross-attention of one sentence.

Examples:
  semdraft plot runs/ende --to curves.png           loss, BLEU, KL, cosine, lambda and sigma
  semdraft plot runs/ende --attention "A dog runs." --to attention.png
"""

import argparse
from pathlib import Path

from semdraft_tf.cli.options import add_model_argument
from semdraft_tf.common.atomic_files import write_atomically
from semdraft_tf.common.errors import InputError

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument(
        "--to", required=True, type=Path, metavar="FILE", help="a new .png, .svg or .pdf file"
    )
    parser.add_argument("--attention", metavar="SENTENCE", help="plot this source's attention")
    parser.add_argument(
        "--translation",
        metavar="SENTENCE",
        help="target for --attention; separate two targets with a tab [the model's translation]",
    )
    parser.add_argument("--layer", type=int, metavar="N", help="decoder layer, from 1 [all]")


def run_command(options: argparse.Namespace) -> None:
    from semdraft_tf.api.loading import load
    from semdraft_tf.evaluation.curves import plot_curves

    if options.to.suffix.lower() not in _PLOT_SUFFIXES or options.to.exists():
        raise InputError(f"--to must be a new {', '.join(_PLOT_SUFFIXES)} file, not {options.to}")
    if options.attention is not None:
        model = load(options.model)
        from semdraft_tf.evaluation.attention import plot_attention

        target = options.translation
        if target is not None and model.config.model.target_count > 1:
            target = target.split("\t")
        plot = plot_attention(model, options.attention, target, options.layer)
    elif options.translation is not None or options.layer is not None:
        raise InputError("--translation and --layer require --attention")
    elif Path(options.model).is_file():
        raise InputError(f"{options.model} has no training history: pass its run directory")
    else:
        plot = plot_curves(options.model)
    with write_atomically(options.to) as staging_path:
        plot.savefig(staging_path)
