"""Adapts `compile`, `fit`, `evaluate` and `predict` of Keras to token batches."""

import inspect
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from semdraft_tf import keras_internals
from semdraft_tf.common.batch_keys import ORDER_KEYS
from semdraft_tf.common.errors import InputError
from semdraft_tf.data.corpus import Corpus
from semdraft_tf.models.draft_transformer import DraftTransformer
from semdraft_tf.tf_utils import hardware
from semdraft_tf.training.distributed_step import DistributedStep, group_batches, mirror_metrics
from semdraft_tf.training.optimizer import (
    ExtendScheduleCallback,
    SwapEmaWeightsCallback,
    check_learning_rate_callbacks,
    create_optimizer,
)
from semdraft_tf.training.prediction import has_corpus_order, pad_for_replicas, restore_corpus_order


def _reject_class_weight(class_weight: Any) -> None:
    if class_weight is not None:
        raise InputError(
            "class_weight does not apply to a Translator, whose targets are sequences: "
            "pass sample_weight, with one weight per pair"
        )


def _keep_sample_weight(x: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, Any, Any]:
    """Keras discards the `sample_weight` of arrays if `y` is None, so fill `y`, which is unused."""
    return x, sample_weight if y is None and isinstance(x, Mapping) else y, sample_weight


class TrainableTransformer(keras_internals.SkipSymbolicBuildMixin, DraftTransformer):
    """Adds the configured optimizer and precision, gradient accumulation and strategies."""

    train_function: Any
    test_function: Any

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """Prepare the model for `fit`. The loss and the metrics are built in.

        Args:
            optimizer: Any Keras optimizer. By default, Adam with the preset's schedule.
            **kwargs: Other arguments of Keras's `compile`, such as `jit_compile`.

        Raises:
            InputError: `loss` or `metrics` is given. To add a loss, see `Loss`.
        """
        if any(map(kwargs.get, ("loss", "loss_weights", "metrics", "weighted_metrics"))):
            raise InputError("a Translator has its own loss and metrics: compile it without them")
        config = self.config.training
        if config.precision != "auto":
            self.training_dtype = config.precision
        elif self.compute_dtype == "float32" and hardware.has_bfloat16():
            self.training_dtype = "bfloat16"  # unless a Keras dtype policy has chosen
        self.training_part_count = hardware.count_parallel_parts()
        is_distributed = self.distribute_strategy.num_replicas_in_sync > 1
        if is_distributed and kwargs.get("jit_compile", "auto") == "auto":
            # Keras disables XLA under a strategy, but DistributedStep keeps collectives outside it.
            kwargs["jit_compile"] = hardware.has_gpu() and not kwargs.get("run_eagerly")
        with self.distribute_strategy.scope(), mirror_metrics():
            optimizer = keras.optimizers.get(optimizer or create_optimizer(config))
            is_scaled = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
            if config.precision == "float16" and not is_scaled:
                optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
            super().compile(optimizer, **kwargs)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        if config and self.optimizer.built:
            # A layer may have been frozen since the optimizer created its state.
            ids = set(map(id, keras_internals.get_optimized_variables(self.optimizer)))
            if ids != set(map(id, self.trainable_weights)):
                config["weight_indices"] = [i for i, x in enumerate(self.weights) if id(x) in ids]
        return config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips a `compile` that is overridden unless this is overridden too.
        # Whether XLA is faster depends on this machine, not on the one that saved the model.
        config = keras.saving.deserialize_keras_object(config) | {"jit_compile": "auto"}
        weights, indices = self.weights, config.pop("weight_indices", ())
        self.compile(**config)
        self.optimizer.build([weights[index] for index in indices] or self.trainable_variables)

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """Train as Keras does. A linear decay is extended if training exceeds the setting `steps`.

        Args:
            x: A dataset from `batches` or `token_batches`, or a dictionary with padded `"source"`
                and `"target"` ids, each [pairs, length].
            **kwargs: Other arguments of Keras's `fit`.

        Returns:
            The history of `loss`, `perplexity`, `tokens` and each further loss, by epoch.

        Raises:
            InputError: `x` is a corpus, `class_weight` is given, or a callback would set a
                learning rate that follows a schedule.
        """
        if isinstance(x, Corpus):
            raise InputError("fit takes model.batches(corpus), not the corpus itself")
        arguments = inspect.signature(super().fit).bind(x, *args, **kwargs).arguments
        _reject_class_weight(arguments.get("class_weight"))
        check_learning_rate_callbacks(arguments.get("callbacks"), self.optimizer)
        ema_callback = SwapEmaWeightsCallback()
        ema_callback.set_model(self)
        arguments["callbacks"] = [
            ema_callback,
            arguments.get("callbacks") or [],
            ExtendScheduleCallback(),
        ]
        arguments.setdefault("shuffle", not isinstance(x, tf.data.Dataset))
        _, arguments["y"], _ = _keep_sample_weight(x, *map(arguments.get, ("y", "sample_weight")))
        if isinstance(arguments.get("validation_data"), tuple | list):
            arguments["validation_data"] = _keep_sample_weight(*arguments["validation_data"])
        for name in ("x", "validation_data"):
            arguments[name] = self._group_batches(arguments.get(name))
        try:
            return super().fit(**arguments)
        except KeyboardInterrupt:
            ema_callback.use_averages(True)
            raise

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        _reject_class_weight(class_weight)
        return super().train_on_batch(x, y, sample_weight, return_dict=return_dict)

    def evaluate(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        arguments = (
            inspect.signature(super().evaluate)
            .bind(self._group_batches(x), *args, **kwargs)
            .arguments
        )
        _, arguments["y"], _ = _keep_sample_weight(x, *map(arguments.get, ("y", "sample_weight")))
        keywords = arguments.pop("kwargs", {})
        return super().evaluate(**arguments, **keywords)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Compute the loss terms of each pair with teacher forcing.

        Args:
            x: As for `fit`.

        Returns:
            `nll`, `tokens`, `uniform_nll` and each further loss. For `token_batches`, each is
            [pairs in the corpus], in the corpus's order, with NaN for a pair that is in no batch.
            Other input gives one value per row.
        """
        if has_corpus_order(x):
            x = pad_for_replicas(x, self.distribute_strategy.num_replicas_in_sync)
            return restore_corpus_order(super().predict(x, *args, **kwargs))
        outputs = super().predict(x, *args, **kwargs)
        return {name: values for name, values in outputs.items() if name not in ORDER_KEYS}

    def predict_step(self, data: Any) -> dict[str, Any]:
        batch = keras.utils.unpack_x_y_sample_weight(data)[0]
        return super().predict_step(data) | {key: batch[key] for key in ORDER_KEYS if key in batch}

    @property
    def batches_per_update(self) -> int:
        return self.config.training.accumulate * self.distribute_strategy.num_replicas_in_sync

    def _group_batches(self, batches: Any) -> Any:
        is_single = batches is None or self.batches_per_update == 1
        return batches if is_single else group_batches(batches, self.batches_per_update)

    def make_train_function(self, force: bool = False) -> None:
        if self.batches_per_update == 1:
            super().make_train_function(force)
        elif force or self.train_function is None:
            self.train_function = DistributedStep(self, training=True)

    def make_test_function(self, force: bool = False) -> None:
        if self.batches_per_update == 1:
            super().make_test_function(force)
        elif force or self.test_function is None:
            self.test_function = DistributedStep(self, training=False)

    def update_training_config(self, **settings: Any) -> None:
        """Change training settings, and trace the training step again if any differs."""
        config = self.config.replace(**settings)
        if config != self.config:
            self.config = config
            self.make_train_function(force=True)
            self.make_test_function(force=True)
