"""The network with its objective, as a model that Keras can train on token ids."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from semdraft_tf import keras_internals
from semdraft_tf.common import batch_keys
from semdraft_tf.common.batch_keys import BATCH_NUMBER, PARTNERS, SOURCE, TARGET
from semdraft_tf.common.token_ids import END, PAD
from semdraft_tf.config.schema import Config
from semdraft_tf.decoding.layouts import pad_to_common_length
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.models.drafts.base import check_conditioning
from semdraft_tf.models.losses.base import Batch
from semdraft_tf.models.network import Network
from semdraft_tf.models.objective import LossCounts, Objective


def _convert_batch(batch: Batch) -> dict[str, Tensor]:
    tensors = {
        key: ops.convert_to_tensor(batch[key]) for key in batch_keys.SEQUENCE_KEYS if key in batch
    }
    return {key: ops.cast(x, "int32") if len(x.shape) == 2 else x for key, x in tensors.items()}


def _split_rows(x: Tensor, part_count: int) -> list[Tensor]:
    padding = ops.full((-ops.shape(x)[0] % part_count, *ops.shape(x)[1:]), PAD, x.dtype)
    return ops.split(ops.concatenate([x, padding]), part_count)


class DraftTransformer(Network):
    """Maps a batch to the terms of the `Objective`.

    A batch is {"source": [batch, source length], "target": [batch, target length]}: token ids, with
    an end token after each sentence, padded with zeros. Rows of zeros are ignored. `batch_keys.py`
    lists the optional keys, and `layers/front_ends.py` describes other sources.

    Attributes:
        training_dtype: The type of the activations in training.
        training_part_count: The number of parts, which can run in parallel, of a training batch.
    """

    def __init__(self, config: Config, feature_depth: int = 0, **kwargs: Any) -> None:
        super().__init__(config, feature_depth, **kwargs)
        self.objective = Objective(config, self.draft)
        self.training_dtype, self.training_part_count = self.compute_dtype, 1
        components = self.draft, *self.objective.loss_terms.values()
        if not all(type(x).__module__.startswith("semdraft_tf.") for x in components):
            self._build_custom_components(feature_depth)

    def _build_custom_components(self, feature_depth: int) -> None:
        """Run one eager pass, so that stock Keras layers create their weights."""
        ids, context = (
            ops.full((2, 3), END, "int32"),
            ForwardContext(random=StepRandomGenerator(0, 0, 0)),
        )
        batch = dict.fromkeys((TARGET, batch_keys.SECOND_TARGET), ids)
        batch[SOURCE] = ops.ones((2, 3, feature_depth)) if self.config.model.reads_files else ids
        source = self.encode(batch[SOURCE], context=context)
        check_conditioning(
            self.draft.compute_conditioning(self, source, {}, context=context), source
        )
        self._compute_terms([batch], context)

    @property
    def steps_taken(self) -> int:
        """The number of training steps so far."""
        return int(self.step.numpy())

    def call(self, batch: Batch, training: bool = False) -> dict[str, Tensor]:
        """Return the terms of the objective, each [batch]."""
        if not training:
            return self._compute_terms([_convert_batch(batch)], ForwardContext())
        if BATCH_NUMBER not in batch:  # Otherwise the caller counts one step for several batches.
            self.count_step(batch)
        earlier_losses = keras_internals.get_added_losses(self)
        terms = self._compute_training_terms(batch, self.training_part_count)
        has_added_losses = len(keras_internals.get_added_losses(self)) > len(earlier_losses)
        if self.training_part_count > 1 and has_added_losses:
            # An added loss may be a sum, a mean or neither, so those of parts cannot be combined.
            # In a graph, the discarded computation is pruned.
            keras_internals.replace_added_losses(self, earlier_losses)
            terms = self._compute_training_terms(batch, 1)
        return terms

    def count_step(self, batch: Batch) -> None:
        """Increment `step`, and record whether `batch` has pseudo-references."""
        self.step.assign_add(1)
        if self.config.model.needs_partners:
            self.partnered.assign(float(PARTNERS[0] in batch))

    def _compute_training_terms(self, batch: Batch, part_count: int) -> dict[str, Tensor]:
        config, batch_number = self.config.training, batch.get(BATCH_NUMBER, self.step)
        batch = _convert_batch(batch)
        random = StepRandomGenerator(config.seed, batch_number, config.dropout)
        row_count = ops.shape(batch[SOURCE])[0]
        if config.both_directions:
            is_early = ops.cast(self.step, "float32") < config.both_directions * config.steps
            parity = (ops.arange(row_count, dtype="int32") + ops.cast(batch_number, "int32")) % 2
            is_swapped = (is_early & ops.equal(parity, 0))[:, None]
            source, target = pad_to_common_length(batch[SOURCE], batch[TARGET])
            batch[SOURCE] = ops.where(is_swapped, target, source)
            batch[TARGET] = ops.where(is_swapped, source, target)
        if config.word_drop:
            batch[SOURCE] = self.word_drop(batch[SOURCE], rate=config.word_drop, random=random)
        splits = {key: _split_rows(x, part_count) for key, x in batch.items()}
        parts = [{key: x[index] for key, x in splits.items()} for index in range(part_count)]
        terms = self._compute_terms(parts, ForwardContext(self.training_dtype, random))
        return {name: values[:row_count] for name, values in terms.items()}

    def _compute_terms(self, parts: list[Any], context: ForwardContext) -> dict[str, Tensor]:
        # Exact resumption depends on the order of random draws: all forward passes come first.
        outputs = [
            self.decode_teacher_forced(part, self.layout.create_streams(part), context=context)
            for part in parts
        ]
        terms = [
            self.objective.compute_terms(self, part, output, context=context)
            for part, output in zip(parts, outputs, strict=True)
        ]
        return keras.tree.map_structure(lambda *values: ops.concatenate(values), *terms)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """Return the objective for the terms `y_pred`, plus regularizers and `add_loss` values."""
        loss = self.compute_objective(y_pred, sample_weight)
        return sum((ops.sum(ops.cast(added, "float32")) for added in self.losses), loss)

    def compute_objective(
        self,
        terms: Mapping[str, Tensor],
        sample_weight: Tensor | None = None,
        update_counts: LossCounts | None = None,
    ) -> Tensor:
        """Return `Objective.combine_terms` at the current step."""
        config = self.config.training
        return self.objective.combine_terms(terms, config, self.step, sample_weight, update_counts)

    def compute_metrics(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None
    ) -> dict[str, Tensor]:
        self.objective.update_metrics(y_pred)
        unused = self.objective.loss_terms.keys() - y_pred.keys()
        return {name: x for name, x in self.get_metrics_result().items() if name not in unused}
