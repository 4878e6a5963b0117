"""Repeated decoding, in which each pass is conditioned on the result of the previous one."""

from collections.abc import Callable

from keras import ops

from semdraft_tf.decoding.state import Hypotheses
from semdraft_tf.layers.tensor_ops import Tensor


def run_decoding_passes(
    first_result: Hypotheses,
    run_pass: Callable[[Tensor, Tensor], Hypotheses],
    pass_count: int,
    target_count: int,
) -> Hypotheses:
    """Decode up to `pass_count` more times, and return each sentence's last result.

    A translation that a pass leaves unchanged is a fixed point, so later passes skip its sentence.

    Args:
        first_result: The result of the first pass.
        run_pass: Takes the ids of the best translations, [B, targets, T], and a mask of the
            sentences to decode, [B]. Its results for other sentences are ignored.
    """

    def run_next_pass(previous: Hypotheses, is_active: Tensor) -> tuple[Hypotheses, Tensor]:
        best_ids = previous.ids[:, :target_count]
        result = run_pass(best_ids, is_active)
        ids = ops.where(is_active[:, None, None], result.ids, previous.ids)
        scores = ops.where(is_active[:, None], result.scores, previous.scores)
        has_changed = ops.any(ops.not_equal(ids[:, :target_count], best_ids), axis=(1, 2))
        return Hypotheses(ids, scores), has_changed

    if not pass_count:
        return first_result
    start = first_result, ops.ones_like(first_result.scores[:, 0], "bool")
    return ops.while_loop(lambda _, mask: ops.any(mask), run_next_pass, start, pass_count)[0]
