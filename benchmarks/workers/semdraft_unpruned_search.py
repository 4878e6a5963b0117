"""Run `semdraft translate` without heuristic beam pruning. Argument: MODEL."""

import sys

from semdraft_tf.cli.main import main
from semdraft_tf.decoding import beam_search

beam_search.LOOKAHEAD = 10_000
sys.exit(main(["translate", sys.argv[1], "--beam-margin", "1e6"]))
