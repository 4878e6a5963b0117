"""Maps targets to the decoder's streams, and decoded streams back to sentences.

All streams use the same decoder, and differ only in their start token.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from keras import ops

from semdraft_tf.common.batch_keys import PARTNERS, SECOND_TARGET, TARGET
from semdraft_tf.common.errors import InputError
from semdraft_tf.common.token_ids import DELAY, END, NULL, PAD, SECOND_START, START
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.layers.tensor_ops import Tensor, gather_batched

type LengthPenalty = Callable[[Tensor], Tensor]


class Streams(NamedTuple):
    """The decoder's labels for teacher forcing. The streams of a sentence are adjacent rows."""

    labels: Tensor  # [batch x streams, length]
    start_tokens: tuple[int, ...]  # the rows cycle through these
    are_interacting: bool  # whether each two adjacent rows attend to each other

    def shift_labels(self) -> Tensor:
        """Return the token before each label: [batch x streams, length]."""
        indices = ops.arange(ops.shape(self.labels)[0], dtype="int32") % len(self.start_tokens)
        start_tokens = ops.take(ops.convert_to_tensor(self.start_tokens, "int32"), indices)
        return ops.concatenate([start_tokens[:, None], self.labels[:, :-1]], axis=1)

    def compute_loss_mask(self) -> Tensor:
        """Return 1 for each label that has a loss, and otherwise 0: [batch x streams, length]."""
        has_loss = ops.not_equal(self.labels, PAD) & ops.not_equal(self.labels, DELAY)
        return ops.cast(has_loss, "float32")


def pad_to_common_length(*tensors: Tensor) -> list[Tensor]:
    """Pad each tensor, [batch, any length], to the length of the longest."""
    longest = 0
    for length in (ops.shape(x)[1] for x in tensors):
        longest = (longest + length + abs(longest - length)) // 2  # static lengths stay static
    return [ops.pad(x, [(0, 0), (0, longest - ops.shape(x)[1])]) for x in tensors]


def _count_tokens(ids: Tensor) -> Tensor:
    """Return [rows, 1]: the tokens before the end token, and −1 for a row of padding."""
    return ops.sum(ops.cast(ops.not_equal(ids, PAD), "int32"), axis=1, keepdims=True) - 1


def _create_columns(count: Tensor) -> Tensor:
    return ops.arange(count, dtype="int32")[None]


def _gather_tokens(ids: Tensor, indices: Tensor, counts: Tensor) -> Tensor:
    """Return each row's ids at its first `counts` `indices`, then the end token and padding."""
    columns = _create_columns(ops.shape(indices)[1])
    tokens = gather_batched(ids, ops.minimum(ops.maximum(indices, 0), ops.shape(ids)[1] - 1))
    return ops.where(columns < counts, tokens, ops.where(ops.equal(columns, counts), END, PAD))


def reverse_tokens(ids: Tensor) -> Tensor:
    """Reverse each row of [rows, length]. The end token stays last."""
    counts = _count_tokens(ids)
    return _gather_tokens(ids, counts - 1 - _create_columns(ops.shape(ids)[1]), counts)


class Layout:
    """One stream from left to right, and the base of the other layouts."""

    start_tokens: tuple[int, ...] = (START,)
    reversed_streams: tuple[bool, ...] = (False,)
    """For each stream, whether it writes right to left."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config

    def get_targets(self, batch: Mapping[str, Tensor]) -> list[Tensor]:
        return [batch[TARGET]]

    def create_streams(self, batch: Mapping[str, Tensor]) -> Streams:
        return self._stack_streams(batch[TARGET], are_interacting=False)

    def _stack_streams(self, *streams: Tensor, are_interacting: bool) -> Streams:
        labels = ops.cast(ops.stack(pad_to_common_length(*streams), axis=1), "int32")
        labels = ops.reshape(labels, (-1, ops.shape(labels)[2]))
        return Streams(labels, self.start_tokens, are_interacting)

    def merge_streams(self, *streams: Tensor) -> list[Tensor]:
        """Map each stream's labels, [rows, length], to the sentences that they spell."""
        return list(streams)

    def compute_scores(self, log_probs: Tensor, lengths: Tensor, penalty: LengthPenalty) -> Tensor:
        """Return the search's scores, [batch], from values for each stream, [batch, streams]."""
        return ops.sum(log_probs / penalty(lengths), axis=1)


class RightToLeftLayout(Layout):
    start_tokens = (SECOND_START,)
    reversed_streams = (True,)

    def create_streams(self, batch: Mapping[str, Tensor]) -> Streams:
        return self._stack_streams(reverse_tokens(batch[TARGET]), are_interacting=False)

    def merge_streams(self, *streams: Tensor) -> list[Tensor]:
        return list(map(reverse_tokens, streams))


class BidirectionalLayout(Layout):
    """The whole sentence in each direction (Zhou, Zhang and Zong 2019).

    With teacher forcing in both directions, each stream could read its future labels from the
    other. So the streams interact only in a batch with pseudo-references, where each reference
    stream is paired with the pseudo-reference of the other direction.
    """

    start_tokens = (START, SECOND_START)
    reversed_streams = (False, True)

    def create_streams(self, batch: Mapping[str, Tensor]) -> Streams:
        forward, backward = batch[TARGET], reverse_tokens(batch[TARGET])
        if PARTNERS[0] not in batch:
            return self._stack_streams(forward, backward, are_interacting=False)
        l2r, r2l = (batch[key] for key in PARTNERS)
        return self._stack_streams(
            forward, reverse_tokens(r2l), l2r, backward, are_interacting=True
        )

    def merge_streams(self, *streams: Tensor) -> list[Tensor]:
        return [streams[0], reverse_tokens(streams[1])]

    def compute_scores(self, log_probs: Tensor, lengths: Tensor, penalty: LengthPenalty) -> Tensor:
        return ops.max(log_probs / penalty(lengths), axis=1)


class MiddleLayout(Layout):
    """The first half, and the second half in reverse (Zhou, Zhang, Zong and Yu 2019).

    The middle token of an odd length always goes to the first stream, and the second gets a null
    token. The streams choose at the same step, so otherwise both or neither would often write it.
    """

    start_tokens = (START, SECOND_START)
    reversed_streams = (False, True)

    def create_streams(self, batch: Mapping[str, Tensor]) -> Streams:
        ids, counts = batch[TARGET], _count_tokens(batch[TARGET])
        columns = _create_columns(ops.shape(ids)[1] // 2 + 1)
        half_counts = ops.where(counts < 0, counts, (counts + 1) // 2)
        second = _gather_tokens(ids, counts - 1 - columns, half_counts)
        second = ops.where(ops.equal(2 * columns + 1, counts), NULL, second)
        first = _gather_tokens(ids, ops.broadcast_to(columns, ops.shape(second)), half_counts)
        return self._stack_streams(first, second, are_interacting=True)

    def merge_streams(self, *streams: Tensor) -> list[Tensor]:
        first, second = streams
        half_counts, length = _count_tokens(first), ops.shape(first)[1]
        null_counts = ops.sum(ops.cast(ops.equal(second, NULL), "int32"), 1, keepdims=True)
        counts, columns = 2 * half_counts - null_counts, _create_columns(2 * length)
        indices = ops.where(columns < half_counts, columns, length + counts - 1 - columns)
        return [_gather_tokens(ops.concatenate(streams, axis=1), indices, counts)]

    def compute_scores(self, log_probs: Tensor, lengths: Tensor, penalty: LengthPenalty) -> Tensor:
        return ops.sum(log_probs, axis=1) / penalty(ops.sum(lengths, axis=1))


class TwoTargetLayout(Layout):
    """One stream for each target (Wang et al. 2019). The second starts `wait` steps late."""

    start_tokens = (START, SECOND_START)
    reversed_streams = (False, False)

    def get_targets(self, batch: Mapping[str, Tensor]) -> list[Tensor]:
        if SECOND_TARGET not in batch:
            raise InputError("a two-target model needs a corpus with a source and two targets")
        return [batch[TARGET], batch[SECOND_TARGET]]

    def create_streams(self, batch: Mapping[str, Tensor]) -> Streams:
        first, second = self.get_targets(batch)
        delay = ops.cast(ops.where(ops.equal(second[:, :1], PAD), PAD, DELAY), second.dtype)
        second = ops.concatenate([delay] * self.config.wait + [second], axis=1)
        return self._stack_streams(first, second, are_interacting=True)

    def merge_streams(self, *streams: Tensor) -> list[Tensor]:
        # Pad has no GPU kernel for int64.
        delays, second = streams[1][:, : self.config.wait], streams[1][:, self.config.wait :]
        return [streams[0], ops.concatenate([second, ops.zeros_like(delays)], axis=1)]
