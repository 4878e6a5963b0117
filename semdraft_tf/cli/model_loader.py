"""Loading of the model, or the reranker of two models, that a command translates with."""

import argparse
from typing import TYPE_CHECKING

from semdraft_tf.cli.options import TOP1_SEARCH_SETTINGS, add_model_argument, add_search_flags
from semdraft_tf.config.extras import check_extra

if TYPE_CHECKING:
    from semdraft_tf.api.inference_mixin import InferenceMixin


def add_loader_arguments(
    parser: argparse.ArgumentParser, names: set[str] = TOP1_SEARCH_SETTINGS
) -> None:
    """Add RUN, --rerank, and a flag for each `SearchConfig` field in `names`."""
    add_model_argument(parser)
    parser.add_argument(
        "--rerank",
        metavar="RUN",
        help="a second run, usually r2l; both runs score both n-best lists, and the best is chosen",
    )
    add_search_flags(parser, names)


class ModelLoader:
    """Validates RUN and --rerank immediately, and defers the slow loading to `load`.

    Attributes:
        config: the config of the first model.
    """

    def __init__(self, options: argparse.Namespace) -> None:
        from semdraft_tf.storage.archive import read_config_and_vocabulary
        from semdraft_tf.storage.run_directory import resolve_model_path

        self._paths = [resolve_model_path(path) for path in (options.model, options.rerank) if path]
        self.config = read_config_and_vocabulary(self._paths[0])[0]
        check_extra(self.config.model)

    def load(self) -> "InferenceMixin":
        """Return a `Translator`, or a `Reranker` if --rerank was given."""
        from semdraft_tf.api.loading import load_file

        models = list(map(load_file, self._paths))
        from semdraft_tf.api.reranker import Reranker

        return Reranker(*models) if len(models) > 1 else models[0]
