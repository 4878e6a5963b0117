"""The most probable allowed tokens that extend a sentence's hypotheses."""

import math

import numpy as np
from keras import ops
from numpy.typing import NDArray

from semdraft_tf.decoding.state import MIN_LOG_PROB
from semdraft_tf.layers.embedding import ROW_MULTIPLE
from semdraft_tf.layers.packing import Packing
from semdraft_tf.layers.tensor_ops import (
    INDEX_DTYPE,
    Tensor,
    create_range,
    find_top_k,
    gather,
    gather_batched,
)


def _compute_log(probabilities: Tensor) -> Tensor:
    return ops.maximum(ops.log(probabilities), MIN_LOG_PROB)


def _divmod(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    quotient = index // size
    return quotient, index - quotient * size


class TopTokens:
    """A top-k over all tokens is slow, but the K best lie in the K groups with the best maxima.

    Masking all tokens is slow too. In most groups a mask allows either every token or none, so it
    is applied to the group's maximum. Only the other groups, the mixed ones, are masked token by
    token. Their maxima are appended as further columns.
    """

    def __init__(self, masks: NDArray[np.bool_], beam_size: int) -> None:
        """Each row of `masks`, [masks, ids], is one set of allowed tokens."""
        self._beam_size = beam_size
        self._group_size = size = math.gcd(masks.shape[1], ROW_MULTIPLE)
        self._group_count = masks.shape[1] // size
        masks = masks.reshape(len(masks), self._group_count, size)
        text_group = np.argmax(masks.all(axis=2).sum(axis=0))
        text_flags = masks[:, text_group].all(axis=1)
        is_uniform = (masks == text_flags[:, None, None]).all(axis=(0, 2))
        self._group_flags = np.outer(text_flags, is_uniform).astype("float32")
        # Mask 0 is that of a uniform group. Mask 1 disables a mixed group's first column.
        self._mixed_groups = np.flatnonzero(~is_uniform).astype(INDEX_DTYPE)
        uniform_masks = np.multiply.outer(text_flags, [[1] * size, [0] * size])
        self._masks = np.hstack([uniform_masks, masks[:, self._mixed_groups]]).astype("float32")
        self._column_groups = np.r_[: self._group_count, self._mixed_groups].astype(INDEX_DTYPE)
        self._column_masks = np.r_[~is_uniform, 2 : self._masks.shape[1]].astype(INDEX_DTYPE)

    def __call__(
        self, probabilities: Tensor, mask_indices: Tensor, log_probs: Tensor, packing: Packing
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the K best extensions of each sentence.

        Args:
            probabilities: [rows, ids], the probabilities of the next token.
            mask_indices: [rows], which of the masks applies to each row.
            log_probs: [B, n], the log-probabilities of the hypotheses.
            packing: maps the rows to those hypotheses.

        Returns:
            Log-probabilities, parent indices and tokens, each [B, K].
        """
        count, beam_size, size = log_probs.shape[1], self._beam_size, self._group_size
        groups, columns = self._group_count, len(self._column_groups)
        grouped = ops.reshape(ops.cast(probabilities, "float32"), (-1, groups, size))
        masks = gather(self._masks, mask_indices)
        maxima = [
            ops.max(grouped, -1) * gather(self._group_flags, mask_indices),
            ops.max(gather(grouped, self._mixed_groups, axis=1) * masks[:, 2:], -1),
        ]
        totals = packing.unpack(_compute_log(ops.concatenate(maxima, axis=1)))
        totals = ops.reshape(totals, (-1, count, columns)) + log_probs[:, :, None]
        _, indices = find_top_k(
            ops.reshape(totals, (-1, count * columns)), min(beam_size, count * columns)
        )

        parent_indices, column = _divmod(indices, columns)
        rows = ops.reshape(packing.unpack(create_range(ops.shape(probabilities)[0])), (-1, count))
        rows = gather_batched(rows, parent_indices)
        group = gather(self._column_groups, column)
        mask = rows * self._masks.shape[1] + gather(self._column_masks, column)
        candidates = gather(ops.reshape(grouped, (-1, size)), rows * groups + group)
        candidates *= gather(ops.reshape(masks, (-1, size)), mask)
        totals = _compute_log(candidates) + gather_batched(log_probs, parent_indices)[..., None]
        totals, indices = find_top_k(ops.reshape(totals, (-1, group.shape[1] * size)), beam_size)
        rank, offset = _divmod(indices, size)
        return (
            totals,
            gather_batched(parent_indices, rank),
            gather_batched(group, rank) * size + offset,
        )
