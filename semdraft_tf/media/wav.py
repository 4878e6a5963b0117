"""WAV decoding in TensorFlow ops, since `tf.audio.decode_wav` accepts only 16-bit samples."""

import tensorflow as tf

from semdraft_tf.media.file_decoding import assert_valid, has_bytes_at, read_uint

RATE_RANGE = range(4000, 384_001)
"""The supported sample rates, in Hz."""

MIN_PLACEHOLDER_SIZE = 2**30
"""An encoder that cannot seek back to the header writes a size of at least this value in it."""

_PCM_FORMAT, _FLOAT_FORMAT, _EXTENSIBLE_FORMAT = 1, 3, 0xFFFE
_MAX_CHUNKS = 100


def _read_chunk(data: tf.Tensor, name: bytes) -> tf.Tensor:
    """Return the body of the first RIFF chunk with `name`."""

    def skip_chunk(offset: tf.Tensor) -> tuple[tf.Tensor]:
        size = read_uint(data, offset + 4, 4)
        return (tf.minimum(offset + 8 + size + size % 2, tf.strings.length(data)),)

    (offset,) = tf.while_loop(
        lambda i: ~has_bytes_at(data, i, name), skip_chunk, (12,), maximum_iterations=_MAX_CHUNKS
    )
    size = read_uint(data, offset + 4, 4)
    body = tf.strings.substr(assert_valid(has_bytes_at(data, offset, name), data), offset + 8, size)
    return assert_valid((tf.strings.length(body) == size) | (size >= MIN_PLACEHOLDER_SIZE), body)


def _decode_pcm(body: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    """Convert integer samples of `width` bytes to floats in [-1, 1). 8-bit samples are unsigned."""
    digits = tf.cast(tf.reshape(tf.io.decode_raw(body, tf.uint8), [-1, width]), tf.float32)
    high = digits[:, -1]
    high = tf.where(width == 1, high - 128, tf.where(high < 128, high, high - 256))
    powers = 256.0 ** tf.cast(tf.range(1 - width, 0), tf.float32)
    return (high + tf.reduce_sum(digits[:, :-1] * powers, axis=1)) / 128


def decode_wav(data: tf.Tensor, max_seconds: float) -> tuple[tf.Tensor, tf.Tensor]:
    """Decode the content of a WAV file with integer or floating-point samples.

    An assertion fails if the file is invalid, empty or longer than `max_seconds`.

    Returns:
        The mean of the channels as float32 [samples], and the sample rate in Hz.
    """
    data = assert_valid(has_bytes_at(data, 0, b"RIFF") & has_bytes_at(data, 8, b"WAVE"), data)
    header, body = _read_chunk(data, b"fmt "), _read_chunk(data, b"data")
    format_tag, channel_count, bit_depth = (read_uint(header, offset, 2) for offset in (0, 2, 14))
    format_tag = tf.where(format_tag == _EXTENSIBLE_FORMAT, read_uint(header, 24, 2), format_tag)
    rate, width = read_uint(header, 4, 4), (bit_depth + 7) // 8
    frame_size = tf.maximum(channel_count * width, 1)
    frame_count = tf.strings.length(body) // frame_size

    is_pcm, is_float = format_tag == _PCM_FORMAT, format_tag == _FLOAT_FORMAT
    is_valid = (is_pcm & (width <= 4)) | (is_float & ((width == 4) | (width == 8)))
    is_valid &= (width * channel_count > 0) & (rate >= RATE_RANGE.start) & (rate < RATE_RANGE.stop)
    is_valid &= (frame_count > 0) & (frame_count / rate <= max_seconds)
    body = tf.strings.substr(assert_valid(is_valid, body), 0, frame_count * frame_size)
    decoders = [
        lambda: _decode_pcm(body, width),
        lambda: tf.io.decode_raw(body, tf.float32),
        lambda: tf.cast(tf.io.decode_raw(body, tf.float64), tf.float32),
    ]
    samples = tf.switch_case(tf.where(is_float, width // 4, 0), decoders)
    return tf.reduce_mean(tf.reshape(samples, [-1, channel_count]), axis=1), rate
