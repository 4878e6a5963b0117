"""One update from a group of batches, divided among replicas and accumulated on each.

The update equals that of a single batch with all the group's pairs. Random draws follow from
each batch's number, so two replicas compute what one would by accumulating.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf

from semdraft_tf import keras_internals
from semdraft_tf.common import batch_keys
from semdraft_tf.common.errors import InputError
from semdraft_tf.common.token_ids import PAD
from semdraft_tf.layers.tensor_ops import Tensor
from semdraft_tf.models.draft_transformer import DraftTransformer
from semdraft_tf.models.objective import LossCounts, count_tokens_and_pairs, flatten_sample_weight
from semdraft_tf.training.optimizer import unwrap_optimizer

Tensors = Mapping[str, Tensor]

_SAMPLE_WEIGHT = "sample_weight"
_ADDED_LOSS = "added_loss"


def _list_keys(batch: Tensors) -> list[str]:
    return [key for key in batch_keys.SEQUENCE_KEYS if key in batch]


def group_batches(batches: Any, size: int) -> tf.data.Dataset:
    """Group each `size` batches into one element, which a strategy splits between whole batches.

    Each tensor is padded to [size, rows, length]; "shapes", [size, sides, 2], has their own.
    "batch_index" numbers the batches. A short last group is padded with batches of padding.
    Elements (batch, None, sample_weight) add "sample_weight", [size, rows].
    """
    if not isinstance(batches, tf.data.Dataset):
        raise InputError("with a strategy or `accumulate`, pass a dataset such as token_batches()")
    if "batch_index" in batches.element_spec:
        return batches
    names = _list_keys(keras.utils.unpack_x_y_sample_weight(batches.element_spec)[0])

    @tf.autograph.experimental.do_not_convert
    def add_shapes(*element: Any) -> Tensors:
        batch, _, sample_weight = keras.utils.unpack_x_y_sample_weight(element)
        tensors = {key: batch[key] for key in names}
        if sample_weight is not None:
            tensors[_SAMPLE_WEIGHT] = flatten_sample_weight(sample_weight)
        return tensors | {"shapes": tf.stack([tf.shape(batch[key])[:2] for key in names])}

    @tf.autograph.experimental.do_not_convert
    def pad_group(group: Tensors) -> Tensors:
        padding = [[0, size - tf.shape(group["shapes"])[0]]]
        values = dict.fromkeys(names, PAD) | {"shapes": 1, _SAMPLE_WEIGHT: 0}
        group = {
            name: tf.pad(x, padding + [[0, 0]] * (x.shape.rank - 1), constant_values=values[name])
            for name, x in group.items()
        }
        return group | {"batch_index": tf.range(size)}

    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    return batches.map(add_shapes).padded_batch(size).map(pad_group).with_options(options)


def _create_dataset(element: tuple[Any, ...]) -> tf.data.Dataset:
    """A dataset of one (batch, y, sample_weight), with unknown dimensions to avoid retracing."""
    batch, _, sample_weight = element

    def create_spec(x: Tensor) -> tf.TensorSpec:
        return tf.TensorSpec([None] * min(x.shape.rank, 2) + x.shape[2:].as_list(), x.dtype)

    values: Any = {key: tf.convert_to_tensor(batch[key]) for key in _list_keys(batch)}
    if sample_weight is not None:
        values = values, (), flatten_sample_weight(sample_weight)
    signature = tf.nest.map_structure(create_spec, values)
    return tf.data.Dataset.from_generator(lambda: [values], output_signature=signature)


@contextlib.contextmanager
def mirror_metrics() -> Iterator[None]:
    """Make metrics that are created in this context hold the same totals on every replica.

    By default each replica holds its own, so a worker that saved the model would wait for all.
    """

    def create_variable(next_creator: Any, **arguments: Any) -> tf.Variable:
        return next_creator(**arguments | {"synchronization": tf.VariableSynchronization.AUTO})

    with tf.variable_creator_scope(create_variable):
        yield


class DistributedStep:
    """Replaces a model's train function or test function, on a dataset from `group_batches`."""

    def __init__(self, model: DraftTransformer, training: bool) -> None:
        self._model = model
        self._training = training
        self._strategy = model.distribute_strategy
        self._batch_count = model.config.training.accumulate
        self._group_size = self._batch_count * self._strategy.num_replicas_in_sync
        self._compute = self._compute_terms_and_gradients
        if model.jit_compile:
            self._compute = tf.function(self._compute, jit_compile=True, autograph=False)
        self._stages: list[Callable[..., Any]] = [
            self._count_labels,
            self._add_batch,
            self._add_batch,
            self._apply_update,
        ]
        self._traced_spec: Any = None
        if training:
            # Keras would add up the replicas' gradients after clipping them and checking them for
            # overflow, which both need the sum.
            keras_internals.disable_gradient_all_reduce(unwrap_optimizer(model.optimizer))

    def __call__(self, iterator: Any) -> Tensors:
        if not hasattr(iterator, "element_spec"):  # train_on_batch or test_on_batch
            groups = group_batches(_create_dataset(next(iterator)), self._group_size)
            iterator = iter(self._strategy.experimental_distribute_dataset(groups))
        if not self._model.run_eagerly and iterator.element_spec != self._traced_spec:
            self._traced_spec = iterator.element_spec  # a later `fit` may have other keys
            self._stages = self._trace_stages(iterator.element_spec)
        logs = self._run_update(next(iterator))
        for group in itertools.islice(iterator, self._model.steps_per_execution - 1):
            logs = self._run_update(group)
        return logs

    def _run_update(self, group: Tensors) -> Tensors:
        count_labels, add_first_batch, add_batch, apply_update = self._stages
        counts = count_labels(group)
        terms, gradients = add_first_batch(group, tf.constant(0), counts, [])
        parts = [terms]
        for index in range(1, self._batch_count):
            terms, gradients = add_batch(group, tf.constant(index), counts, gradients)
            parts.append(terms)
        return apply_update(parts, gradients)

    def _trace_stages(self, group: Any) -> list[Callable[..., Any]]:
        """Trace each stage once, for every shape that the dataset's `group` spec allows."""

        def trace_stage(stage: Callable[..., Any], *specs: Any) -> tuple[Callable[..., Any], Any]:
            graph = tf.function(stage, autograph=False).get_concrete_function(*specs)
            return graph, tf.nest.map_structure(tf.type_spec_from_value, graph.structured_outputs)

        index = tf.TensorSpec([], tf.int32)
        count_labels, counts = trace_stage(self._count_labels, group)
        add_first_batch, (terms, gradients) = trace_stage(self._add_batch, group, index, counts, [])
        add_batch = (
            trace_stage(self._add_batch, group, index, counts, gradients)[0]
            if self._batch_count > 1
            else add_first_batch
        )
        apply_update, _ = trace_stage(self._apply_update, [terms] * self._batch_count, gradients)
        return [count_labels, add_first_batch, add_batch, apply_update]

    def _gather_rows(self, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """Run `function` on each replica, and concatenate the results on axis 0."""

        def gather_replica_rows(*arguments: Any) -> Tensor:
            return tf.distribute.get_replica_context().all_gather(function(*arguments), axis=0)

        return self._strategy.experimental_local_results(
            self._strategy.run(gather_replica_rows, arguments)
        )[0]

    def _count_labels(self, group: Tensors) -> LossCounts:
        """Count the whole group's labels and pairs.

        The result is scalars, so that XLA compiles for each batch shape, not each group shape.
        """

        def count_row_labels(group: Tensors) -> Tensor:
            texts = [key for key in _list_keys(group) if key != batch_keys.SOURCE]
            ids = {key: tf.cast(group[key], tf.int32) for key in texts}
            rows = {key: tf.reshape(x, [-1, tf.shape(x)[2]]) for key, x in ids.items()}
            loss_mask = self._model.layout.create_streams(rows).compute_loss_mask()
            return tf.reduce_sum(
                tf.reshape(loss_mask, [tf.shape(rows[batch_keys.TARGET])[0], -1]), 1
            )

        if self._training:
            self._model.count_step(group)
        return count_tokens_and_pairs(self._gather_rows(count_row_labels, group))

    def _add_batch(
        self, group: Tensors, index: Tensor, counts: LossCounts, sums: Any
    ) -> tuple[Any, Any]:
        """Return each replica's terms for its batch `index`, and `sums` plus the gradients."""

        def add_gradients(group: Tensors, sums: list[Tensor]) -> tuple[Tensors, list[Tensor]]:
            shapes = group["shapes"][index]
            batch = {
                key: group[key][index, : shapes[column, 0], : shapes[column, 1]]
                for column, key in enumerate(_list_keys(group))
            }
            earlier_batch_count = (tf.cast(self._model.step, tf.int32) - 1) * self._group_size
            batch[batch_keys.BATCH_NUMBER] = earlier_batch_count + group["batch_index"][index] + 1
            sample_weight = None
            if _SAMPLE_WEIGHT in group:
                sample_weight = group[_SAMPLE_WEIGHT][index, : shapes[0, 0]]
            terms, gradients = self._compute(batch, sample_weight, counts)
            return terms, list(map(tf.add, sums, gradients, strict=True)) if sums else gradients

        return self._strategy.run(add_gradients, (group, sums))

    def _compute_terms_and_gradients(
        self, batch: Tensors, sample_weight: Tensor | None, counts: LossCounts
    ) -> tuple[Tensors, list[Tensor]]:
        """The forward and backward pass of one batch. It has no collective, so XLA compiles it."""
        model = self._model
        with tf.GradientTape(watch_accessed_variables=self._training) as tape:
            terms = dict(model(batch, training=self._training))
            loss = model.compute_objective(terms, sample_weight, counts)
            pair_count = count_tokens_and_pairs(terms["tokens"]).pair_count
            added_loss = self._compute_added_loss(batch, terms, sample_weight)
            if added_loss is not None:
                # The shares of an update's batches sum to 1, so a regularizer is counted once.
                share = tf.math.divide_no_nan(pair_count, counts.pair_count)
                added_loss = tf.math.multiply_no_nan(added_loss, share)
                loss += added_loss
            loss = model.optimizer.scale_loss(loss) if self._training else loss
        gradients = []
        if self._training:
            # Fusion gates have no gradient while the streams train independently.
            weights = [weight.value for weight in model.trainable_weights]
            gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
            gradients = list(map(tf.convert_to_tensor, gradients))
        if added_loss is not None:
            terms[_ADDED_LOSS] = added_loss * tf.one_hot(0, tf.size(terms["tokens"]))
            # A user's loss may divide by zero in a batch that is all padding.
            gradients = [tf.where(pair_count > 0, gradient, 0.0) for gradient in gradients]
        if sample_weight is not None:
            terms[_SAMPLE_WEIGHT] = sample_weight
        return terms, gradients

    def _compute_added_loss(
        self, batch: Tensors, terms: Tensors, sample_weight: Tensor | None
    ) -> Tensor | None:
        """Return what `compute_loss` adds to the objective, or None if the model adds nothing."""
        model = self._model
        if not model.losses and type(model).compute_loss is DraftTransformer.compute_loss:
            return None
        loss = keras_internals.call_compute_loss(
            model, batch, None, terms, sample_weight, self._training
        )
        return loss - model.compute_objective(terms, sample_weight)

    def _apply_update(self, parts: list[Tensors], gradients: Any) -> Tensors:
        model, names = self._model, list(parts[0])

        def apply_gradients(parts: list[Tensors], gradients: list[Tensor]) -> Tensor:
            if self._training:
                # The inputs of a graph have no device.
                local_gradients = list(map(tf.identity, gradients))
                total = tf.distribute.get_replica_context().all_reduce("SUM", local_gradients)
                model.optimizer.apply(total, model.trainable_weights)
            return tf.concat([tf.stack([part[name] for name in names], 1) for part in parts], 0)

        rows = self._gather_rows(apply_gradients, parts, gradients)
        terms = dict(zip(names, tf.unstack(rows, len(names), axis=1), strict=True))
        with self._strategy.scope():
            loss = model.compute_objective(terms, terms.get(_SAMPLE_WEIGHT))
            loss += tf.reduce_sum(terms.get(_ADDED_LOSS, 0.0))
            keras_internals.get_loss_metric(model).update_state(loss, tf.shape(rows)[0])
            return model.compute_metrics(None, None, terms)
