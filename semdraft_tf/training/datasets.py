"""Batches as a `tf.data.Dataset`, for `fit` and `evaluate`."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from semdraft_tf.common.batch_keys import ORDER_KEYS, SOURCE
from semdraft_tf.config.schema import PRESETS, Config
from semdraft_tf.data.batches import Batch, Batches
from semdraft_tf.data.cache import Cache
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.data.vocabulary import Vocabulary
from semdraft_tf.media.extractor import FeatureExtractor
from semdraft_tf.tf_utils.hardware import configure_tensorflow, has_gpu


def create_dataset(
    batches: Callable[[], Iterator[Batch]], count: int, template: Batches
) -> tf.data.Dataset:
    """Return a dataset of the first `count` of `batches()`, which is called for each pass."""
    configure_tensorflow()
    signature = {name: tf.TensorSpec([None, None], tf.int32) for name in template.sequence_keys}
    signature |= dict.fromkeys(ORDER_KEYS, tf.TensorSpec([None, 1], tf.int32))
    if template.feature_depth:
        signature[SOURCE] = tf.TensorSpec([None, None, template.feature_depth], tf.float16)
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    return dataset.take(count).apply(tf.data.experimental.assert_cardinality(count))


def token_batches(
    corpus: Corpus,
    vocabulary: Vocabulary,
    max_tokens: int | None = None,
    *,
    config: Config = PRESETS["tiny"],
    training: bool = True,
    monolingual: Sequence[Corpus] = (),
    extractor: FeatureExtractor | None = None,
    uses_xla: Callable[[], bool] = has_gpu,
) -> tf.data.Dataset:
    """Create one epoch of batches, which is shuffled differently on each iteration.

    Args:
        corpus: The pairs.
        vocabulary: The vocabulary that encodes them.
        max_tokens: The limit on rows x padded length, in place of the config's `batch_tokens`.
        config: The source of the limits, the number of shapes and the seed: pass `model.config`.
        training: False for validation data, which keeps its long pairs and its order.
        monolingual: Text for the encoder's masked-LM training. An epoch has one sentence per pair.
        extractor: For speech and images, `model.extractor`. Their features go to the cache.
        uses_xla: Called at each epoch. If true, their batches have one shape per length bucket.

    Returns:
        A dataset of dictionaries. `"source"` and `"target"` are padded ids, [rows, length].

    Raises:
        InputError: The corpus has no usable pair, or does not match the source type.
    """
    if max_tokens is not None:
        config = config.replace(batch_tokens=max_tokens)
    cache = Cache() if extractor else None
    batches = Batches(corpus, vocabulary, config, training, cache, monolingual, extractor)
    epochs = itertools.count() if training else itertools.repeat(0)

    def generate_epoch() -> Iterator[Batch]:
        # A generator, so that iterators that Keras creates and never reads consume no epoch.
        yield from batches.iterate_epoch(next(epochs), fixed_shapes=uses_xla())

    return create_dataset(generate_epoch, batches.batches_per_epoch, batches)
