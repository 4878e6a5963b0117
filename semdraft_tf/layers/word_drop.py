"""Word drop (Ai and Fang 2021, section 4.4)."""

from keras import ops

from semdraft_tf.common.token_ids import END, MASK, PAD
from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.layers.tensor_ops import Tensor


class WordDrop(Layer):
    """Replaces whole words by one mask token each. Stored weight paths contain this class name.

    The first piece of a dropped word becomes the mask. Its other pieces become padding, which has
    no position, so the model cannot infer the length of the word.
    """

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__("word_drop")
        # 1 for each piece that starts a word. `Translator` assigns it from the vocabulary.
        shape = (vocabulary_size,)
        self.starts_word = self.add_weight(shape, "ones", trainable=False, name="starts_word")

    def call(self, ids: Tensor, *, rate: float, random: StepRandomGenerator) -> Tensor:
        """Drop each word of `ids`, [batch, length], with probability `rate`."""
        starts = ops.cast(ops.take(self.starts_word, ids, axis=0), "int32")
        word_indices = ops.maximum(ops.cumsum(starts, axis=1) - 1, 0)
        draws = ops.take_along_axis(random.draw_uniform(ops.shape(ids)), word_indices, axis=1)
        is_dropped = (draws < rate) & ops.not_equal(ids, PAD) & ops.not_equal(ids, END)
        return ops.where(is_dropped, ops.where(starts > 0, MASK, PAD), ids)
