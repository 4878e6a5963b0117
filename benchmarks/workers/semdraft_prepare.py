"""Tokenize a corpus and plan its batches as `train.py` does. Arguments: FILE CACHE_DIRECTORY."""

import sys

from semdraft_tf.config.schema import PRESETS
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.file_options import FileOptions
from semdraft_tf.data.preparation import prepare_data

corpus_file, cache_directory = sys.argv[1:]
prepare_data(
    PRESETS["tiny"], Corpus.open_files([corpus_file], FileOptions()), cache=Cache(cache_directory)
)
