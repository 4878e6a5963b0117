"""Neural machine translation with a semantic draft, on TensorFlow and Keras 3.

Names are imported on first use, so that `--help` answers without waiting for TensorFlow.
"""

import importlib
from typing import Any

import wrapt

__version__ = "0.1.0"

_MODULES = {
    "Config": "config.schema",
    "Conditioning": "models.drafts.base",
    "Corpus": "data.corpus",
    "Draft": "models.drafts.base",
    "EncodedSequence": "layers.transformer",
    "ForwardContext": "layers.context",
    "GeneratorWarmup": "training.schedule_callbacks",
    "InputError": "common.errors",
    "KLAnnealing": "training.schedule_callbacks",
    "LatentDraft": "models.drafts.base",
    "Loss": "models.losses.base",
    "MissingWords": "evaluation.probes",
    "ModelOutput": "models.network",
    "Reranker": "api.reranker",
    "TrainingProgress": "training.progress",
    "Translator": "api.translator",
    "ValidationBleu": "evaluation.validation",
    "Vocabulary": "data.vocabulary",
    "average": "runs.averaging",
    "compare": "evaluation.comparison",
    "cross_attention": "evaluation.attention",
    "dataset_corpus": "data.named_datasets",
    "demo_corpus": "data.demo",
    "distilled": "data.synthetic_corpora",
    "draft_vectors": "evaluation.probes",
    "load": "api.loading",
    "plot_attention": "evaluation.attention",
    "plot_curves": "evaluation.curves",
    "probe_draft": "evaluation.probes",
    "register_component": "config.registry",
    "rouge": "evaluation.overlap",
    "score_translations": "evaluation.scores",
    "three_way": "data.synthetic_corpora",
    "token_batches": "training.datasets",
    "with_partners": "data.synthetic_corpora",
    "word_error_rate": "evaluation.overlap",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


class _LazyTranslator:
    """A placeholder in Keras's registry, which importing `Translator` replaces."""

    @staticmethod
    def from_config(config: dict[str, Any]) -> Any:
        return __getattr__("Translator").from_config(config)


@wrapt.when_imported("keras")
def _register_translator(keras: Any) -> None:
    """Make `import semdraft_tf` enough for `keras.models.load_model`, in either order."""
    keras.saving.get_custom_objects().setdefault("semdraft_tf>Translator", _LazyTranslator)
