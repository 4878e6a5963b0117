"""Benchmark semdraft-tf and its baselines, and print Markdown tables. Use an idle machine."""

import argparse
from pathlib import Path

from benchmarks import decoders, media, overheads, preparation, serving, training, translation
from benchmarks.workspace import Workspace

BENCHMARKS = {
    "training": training.benchmark_training,
    "tiny": translation.benchmark_tiny_model,
    "base": translation.benchmark_base_model,
    "serving": serving.benchmark_serving,
    "draft": overheads.benchmark_draft,
    "refinement": overheads.benchmark_refinement,
    "decoders": decoders.benchmark_decoders,
    "speech": media.benchmark_speech,
    "pictures": media.benchmark_images,
    "start-up": overheads.benchmark_startup,
    "scaling": overheads.benchmark_scaling,
    "preparation": preparation.benchmark_preparation,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("multi30k", type=Path, help="directory of {train,val,test2016}.{en,de,fr}.gz")
parser.add_argument("newstest", type=Path, help="English side of newstest2014")
parser.add_argument("--work", type=Path, default="build/benchmark", help="cache directory")
parser.add_argument("--rounds", type=int, default=3, help="repetitions of each short measurement")
parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
options = parser.parse_args()

options.work.mkdir(parents=True, exist_ok=True)
workspace = Workspace(options.multi30k, options.newstest, options.work.resolve(), options.rounds)
for name in options.only:
    BENCHMARKS[name](workspace)
