"""Serve jobs with `model.translate`. Arguments: MODEL, or two models for a `Reranker`."""

import sys

import semdraft_tf
from benchmarks.workers.protocol import serve_jobs

models = list(map(semdraft_tf.load, sys.argv[1:]))
serve_jobs((semdraft_tf.Reranker(*models) if len(models) > 1 else models[0]).translate)
