"""Maps the features of speech or of an image to the encoder's input.

Features are [batch, positions, depth]. Like a sequence of ids, each source ends with a vector that
has the end token's value in every dimension, and is padded with zeros.
"""

from keras import ops

from semdraft_tf.common.token_ids import PAD
from semdraft_tf.config.schema import Config
from semdraft_tf.layers.base import Layer
from semdraft_tf.layers.context import ForwardContext
from semdraft_tf.layers.normalization import LayerNorm
from semdraft_tf.layers.projection import Linear
from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.layers.tensor_ops import Tensor

MEL_BAND_COUNT = 80
FRAMES_PER_POSITION = 8
_KERNEL_SIZE, _CONVOLUTION_COUNT = 3, 2
_KERNEL_SCALE = 10.0
_RELU_MEAN = 0.4  # of a standard normal
_SPAN_COUNT = 2


def compute_valid_mask(source: Tensor) -> Tensor:
    """Return [batch, length], false where the ids or features of `source` are padding."""
    if len(source.shape) == 2:
        return ops.not_equal(source, PAD)
    is_nonzero = ops.cast(ops.not_equal(source[:, :, 0], PAD), "float32")
    # Every position before the end vector is valid, even if its features are zero.
    return ops.cumsum(is_nonzero, axis=1) - is_nonzero < ops.sum(is_nonzero, axis=1, keepdims=True)


def apply_spec_augment(
    frames: Tensor, lengths: Tensor, ratio: float, random: StepRandomGenerator
) -> Tensor:
    """Apply SpecAugment (Park et al. 2019), without time warping, to [batch, frames, bands].

    A span covers up to `ratio` of the bands, or half that ratio of the frames, `lengths` [batch].
    """

    def draw_keep_mask(size: Tensor, lengths: Tensor, ratio: float) -> Tensor:
        shape, lengths = (ops.shape(lengths)[0], _SPAN_COUNT, 1), lengths[:, None, None]
        widths = random.draw_uniform(shape) * ratio * lengths
        starts = random.draw_uniform(shape) * (lengths - widths)
        indices = ops.cast(ops.arange(size), "float32")
        return ops.cast(
            ~ops.any((indices >= starts) & (indices < starts + widths), 1), frames.dtype
        )

    band_mask = draw_keep_mask(MEL_BAND_COUNT, ops.full_like(lengths, MEL_BAND_COUNT), ratio)
    frame_mask = draw_keep_mask(ops.shape(frames)[1], lengths, ratio / 2)
    return frames * band_mask[:, None] * frame_mask[..., None]


def _create_scaled_projection(input_size: int, output_size: int) -> Linear:
    """Return a layer for correlated inputs, on which Adam's updates add up to large changes.

    The following normalization cancels the larger kernel, but each update changes it less.
    """
    layer = Linear(input_size, output_size)
    layer.kernel.assign(_KERNEL_SCALE * layer.kernel)
    return layer


class SpeechFrontEnd(Layer):
    """Projects the stacked frames of each position, then applies residual convolutions."""

    def __init__(self, config: Config, depth: int) -> None:
        super().__init__("front_end")
        width, self._mask_ratio = config.model.width, config.training.spec_augment
        self.projection, self.norm = _create_scaled_projection(depth, width), LayerNorm(width)
        input_sizes = [_KERNEL_SIZE * width] * _CONVOLUTION_COUNT
        self.convolutions = [_create_scaled_projection(size, width) for size in input_sizes]
        self.norms = [LayerNorm(width) for _ in self.convolutions]

    def call(self, features: Tensor, valid_mask: Tensor, *, context: ForwardContext) -> Tensor:
        """Map [batch, positions, depth] to [batch x positions, width]."""
        batch_size, length, depth = ops.shape(features)
        if context.random and self._mask_ratio:
            frames = ops.reshape(
                features, (batch_size, length * FRAMES_PER_POSITION, MEL_BAND_COUNT)
            )
            lengths = (ops.sum(ops.cast(valid_mask, "float32"), axis=1) - 1) * FRAMES_PER_POSITION
            features = apply_spec_augment(frames, lengths, self._mask_ratio, context.random)
        x = self.projection(ops.reshape(features, (-1, depth)), context=context)
        x = self.norm(x, context=context)
        keep_mask, width = ops.cast(valid_mask, x.dtype)[..., None], x.shape[-1]
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            # Padding stays zero, so that the result does not depend on the padded length.
            rows = ops.reshape(x, (batch_size, length, width)) * keep_mask
            rows = ops.pad(rows, [(0, 0), (_KERNEL_SIZE // 2, _KERNEL_SIZE // 2), (0, 0)])
            windows = ops.concatenate([rows[:, i : i + length] for i in range(_KERNEL_SIZE)], 2)
            update = convolution(ops.reshape(windows, (-1, _KERNEL_SIZE * width)), context=context)
            x += 2 * (ops.relu(norm(update, context=context)) - _RELU_MEAN)  # about standardized
        return x


class ImageFrontEnd(Layer):
    """Projects each grid cell. Normalization comes first, because backbones differ in scale."""

    def __init__(self, config: Config, depth: int) -> None:
        super().__init__("front_end")
        self.norm = LayerNorm(depth)
        self.projection = Linear(depth, config.model.width)

    def call(self, features: Tensor, valid_mask: Tensor, *, context: ForwardContext) -> Tensor:
        """Map [batch, positions, depth] to [batch x positions, width]."""
        cells = ops.reshape(features, (-1, features.shape[-1]))
        return self.projection(self.norm(cells, context=context), context=context)


FRONT_ENDS = {"speech": SpeechFrontEnd, "image": ImageFrontEnd}
