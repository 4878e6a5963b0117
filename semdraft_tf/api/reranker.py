"""Reranking with two models, usually one left-to-right and one right-to-left."""

from semdraft_tf.api.inference_mixin import EngineCache, InferenceMixin
from semdraft_tf.api.translator import Translator
from semdraft_tf.common.errors import InputError
from semdraft_tf.config.export import ExportConfig
from semdraft_tf.config.schema import SearchConfig
from semdraft_tf.inference.reranking import RerankingGraph


class Reranker(InferenceMixin):
    """Selects, from the n-best lists of two models, the text with the best sum of their scores.

    It has `translate`, `translate_n_best`, `score` and `export`, as `Translator` does.

    Args:
        first: A model with a text source and one target.
        second: Another such model. Its vocabulary may differ.

    Raises:
        InputError: A model has two targets, or another source type.
    """

    def __init__(self, first: Translator, second: Translator) -> None:
        self.models = first, second
        if not all(
            isinstance(m, Translator) and m.config.model.target_count == 1 for m in self.models
        ):
            raise InputError("reranking takes two models that each write one target")
        if any(model.config.model.reads_files for model in self.models):
            raise InputError("reranking takes models whose source is text")
        self._engine_cache = EngineCache()

    def _create_graph(
        self, config: SearchConfig, export_config: ExportConfig | None = None
    ) -> RerankingGraph:
        if export_config and export_config.xla:
            raise InputError(
                "xla compiles the search for one translation, and reranking takes lists"
            )
        graphs = [
            model.get_engine(**vars(config) | {"n_best": model._get_max_n_best(config)}).graph
            for model in self.models
        ]
        return RerankingGraph(graphs, config.n_best)
