"""The search for a single sentence, compiled with XLA after enough calls to repay the cost."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import keras
import tensorflow as tf

from semdraft_tf.common.token_ids import END, PAD
from semdraft_tf.decoding.beam_search import BeamSearch
from semdraft_tf.decoding.state import Hypotheses
from semdraft_tf.inference.fixed_shapes import search_fixed_shape
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.models.network import Network
from semdraft_tf.models.network_decoder import NetworkDecoder
from semdraft_tf.tf_utils.checksum import compute_checksum

WIDTHS = (32, 64)

CALLS_BEFORE_COMPILING = 100
"""For each width. By then the uncompiled graph has cost about as much as compilation will."""

MAX_WEIGHT_COUNT = 10_000_000
"""Above this, matrix products outweigh the overhead of ops, and each width copies the weights."""


class CompiledSearch:
    """With one sentence and a small model, an uncompiled graph spends most time dispatching ops.

    XLA is fastest with the weights as constants. Training or loading can change them at any time,
    so another thread verifies their checksum while each search runs.
    """

    def __init__(self, network: Network, search: BeamSearch) -> None:
        self._network, self._search = network, search
        # `draft_seed` needs hashing ops that XLA lacks.
        is_supported = network.count_params() <= MAX_WEIGHT_COUNT and not search.config.draft_seed
        self._widths = [x for x in WIDTHS if is_supported and x <= network.config.model.max_length]
        self._call_counts: Counter[int] = Counter()
        self.functions: dict[int, Callable[[tf.Tensor], Hypotheses]] = {}  # by width
        self._compiled_checksum: int | None = None
        self._executor = ThreadPoolExecutor(1)

    def __call__(self, ids: list[int]) -> Hypotheses | None:
        """Return the result for a batch of one sentence, or None to use the uncompiled graph."""
        width = next((width for width in self._widths if len(ids) < width), None)
        if not ids or width is None:
            return None
        self._call_counts[width] += 1
        if self._call_counts[width] <= CALLS_BEFORE_COMPILING:
            return None
        if not self.functions:
            self._compiled_checksum = int(self._compute_checksum())
        if width not in self.functions:
            self.functions[width] = self._compile_search(width)
        checksum = self._executor.submit(self._compute_checksum)
        result = self.functions[width](tf.constant([[*ids, END] + [PAD] * (width - len(ids) - 1)]))
        if int(checksum.result()) == self._compiled_checksum:
            return result
        self._call_counts.clear()
        self.functions.clear()
        return None

    @cached_property
    def _compute_checksum(self) -> Callable[[], tf.Tensor]:
        weights = [x.value for x in self._network.weights if x.ndim and x.dtype == "float32"]
        return tf.function(
            lambda: compute_checksum(weights), autograph=False
        ).get_concrete_function()

    def _compile_search(self, width: int) -> Callable[[tf.Tensor], Hypotheses]:
        values = [(weight, weight.numpy()) for weight in self._network.weights]
        context = ForwardContext(self._search.config.precision, needs_gradients=False)
        decoder = NetworkDecoder(self._network, context)

        def search_sentence(source: tf.Tensor) -> Hypotheses:
            with keras.StatelessScope([(weight, tf.constant(value)) for weight, value in values]):
                return search_fixed_shape(decoder, self._search, source, {})

        function = tf.function(search_sentence, jit_compile=True, autograph=False)
        return function.get_concrete_function(tf.TensorSpec([1, width], tf.int32))
