"""The random numbers of one training batch."""

import keras
from keras import ops

from semdraft_tf.layers.tensor_ops import Tensor

_INT32_MAX = 2**31 - 1
_DROPOUT_MASK_COUNT = 1024


class StepRandomGenerator(keras.random.SeedGenerator):
    """Random draws that are a pure function of the seed, the batch number and the draw's order.

    There is no generator state to save, so a reloaded model continues exactly.
    """

    def __init__(self, seed: int, batch_number: Tensor, dropout_rate: float) -> None:
        # The base class is not initialized, because it would only create a state variable.
        self._seed = seed
        self._batch_number = ops.cast(batch_number, "int32")
        self._dropout_rate = dropout_rate
        self._draw_count = 0
        self._dropout_masks: dict[int, Tensor] = {}  # by width

    def next(self, ordered: bool = True) -> Tensor:
        """Return the seed that `keras.random` requests for each draw."""
        self._draw_count += 1
        seed = ops.stack([(self._seed * 4099 + self._draw_count) % _INT32_MAX, self._batch_number])
        return ops.cast(seed, "uint32") if keras.backend.backend() == "jax" else seed

    def draw_normal(self, shape: tuple[Tensor, ...]) -> Tensor:
        return keras.random.normal(shape, dtype="float32", seed=self)

    def draw_uniform(self, shape: tuple[Tensor, ...]) -> Tensor:
        return keras.random.uniform(shape, dtype="float32", seed=self)

    def draw_integers(self, shape: tuple[Tensor, ...], low: int, high: int) -> Tensor:
        """Return int32 values from `low` up to, but not including, `high`."""
        return keras.random.randint(shape, low, high, dtype="int32", seed=self)

    def apply_dropout(self, x: Tensor) -> Tensor:
        """Apply inverted dropout to `x`, [..., width].

        A draw for each element would cost a fifth of a small model's step. Instead, each token
        selects one of many masks, which are drawn once per batch.
        """
        rate, width = self._dropout_rate, x.shape[-1]
        if not rate:
            return x
        if width not in self._dropout_masks:
            keep_mask = ops.cast(self.draw_uniform((_DROPOUT_MASK_COUNT, width)) >= rate, "float32")
            self._dropout_masks[width] = ops.cast(keep_mask / (1 - rate), x.dtype)
        mask_indices = self.draw_integers(ops.shape(x)[:-1], 0, _DROPOUT_MASK_COUNT)
        return x * ops.take(ops.cast(self._dropout_masks[width], x.dtype), mask_indices, axis=0)
