"""The feature extractor for speech: log-Mel spectrograms."""

import io

import numpy as np
import tensorflow as tf

from semdraft_tf.common.errors import InputError
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.layers.front_ends import FRAMES_PER_POSITION, MEL_BAND_COUNT
from semdraft_tf.media.extractor import FeatureExtractor
from semdraft_tf.media.file_decoding import DecodedFiles, assert_valid, decode_files
from semdraft_tf.media.wav import MIN_PLACEHOLDER_SIZE, RATE_RANGE, decode_wav

SAMPLE_RATE = 16_000
_WINDOW_LENGTH, _HOP_LENGTH, _FFT_LENGTH = 400, 160, 512  # windows of 25 ms, every 10 ms
_POWER_FLOOR = 1e-6  # relative to the peak, so features ignore the gain and digital silence
_LOG_MEL_STDDEV = 3.0  # approximate
_MAX_SAMPLES = 50_000_000  # over all channels: a small FLAC file can decompress to far more
_UNKNOWN_FRAME_COUNT = 2**63 - 1


def _is_truncated(data: bytes) -> bool:
    """Return whether a WAV file is shorter than its header declares, which libsndfile ignores.

    The declared size should exclude the first 8 bytes, but some encoders include them.
    """
    size_field = {b"RIFF": data[4:8], b"RF64": data[20:28]}.get(data[:4], b"")
    return len(data) < int.from_bytes(size_field, "little") < MIN_PLACEHOLDER_SIZE


def resample_audio(samples: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
    """Resample `samples`, [samples], from `rate` Hz to `SAMPLE_RATE` in the frequency domain.

    The signal is padded to an integer number of seconds, so that both spectra have the same bins.
    """
    seconds = tf.size(samples) // rate + 1
    resampled = tf.signal.irfft(tf.signal.rfft(samples, [seconds * rate]), [seconds * SAMPLE_RATE])
    length = (tf.size(samples, tf.int64) * SAMPLE_RATE - 1) // tf.cast(rate, tf.int64) + 1
    return resampled[:length] * tf.cast(SAMPLE_RATE / rate, tf.float32)


def compute_log_mel(samples: tf.Tensor) -> tf.Tensor:
    """Convert [samples] at `SAMPLE_RATE` to [frames, bands], with a mean of zero in each band."""
    spectrum = tf.signal.stft(samples, _WINDOW_LENGTH, _HOP_LENGTH, _FFT_LENGTH, pad_end=True)
    bank = tf.signal.linear_to_mel_weight_matrix(
        MEL_BAND_COUNT, _FFT_LENGTH // 2 + 1, SAMPLE_RATE, 60, 7600
    )
    mel_power = tf.abs(spectrum) ** 2 @ bank
    log_mel = tf.math.log(mel_power + _POWER_FLOOR * tf.reduce_max(mel_power) + 1e-20)
    return (log_mel - tf.reduce_mean(log_mel, axis=0)) / _LOG_MEL_STDDEV


class SpeechExtractor(FeatureExtractor):
    """Converts audio to vectors that each concatenate the log-Mel frames of 80 ms."""

    input_name = "audio"
    depth = MEL_BAND_COUNT * FRAMES_PER_POSITION

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self._max_seconds = self.max_positions * FRAMES_PER_POSITION * _HOP_LENGTH / SAMPLE_RATE
        self.cache_key = ["log-Mel", self.max_positions]

    def create_sample_file(self) -> bytes:
        chirp = np.sin(np.linspace(0, 100, SAMPLE_RATE, dtype="float32") ** 2) / 2
        return tf.audio.encode_wav(chirp[:, None], SAMPLE_RATE).numpy()

    def _prepare_media(self, data: bytes) -> bytes:
        """Convert any format that libsndfile reads to a mono WAV file."""
        import soundfile

        try:
            with soundfile.SoundFile(io.BytesIO(data)) as audio:
                rate, seconds = audio.samplerate, audio.frames / audio.samplerate
                if _is_truncated(data):
                    raise InputError("is truncated: it is shorter than its header declares")
                if audio.frames == _UNKNOWN_FRAME_COUNT:
                    raise InputError("has no length in its header: encode it to a file, not a pipe")
                if seconds > self._max_seconds:
                    raise InputError(
                        f"lasts {seconds:.2f} s, over the {self._max_seconds:.2f} s that this "
                        f"model's max_length of {self.max_positions + 1} allows"
                    )
                if rate not in RATE_RANGE or audio.frames * audio.channels > _MAX_SAMPLES:
                    raise InputError(f"is unsupported: {audio.channels} channel(s) at {rate:,} Hz")
                samples = audio.read(dtype="float32", always_2d=True).mean(axis=1)
        except soundfile.LibsndfileError:
            raise InputError("is damaged, or not WAV or FLAC audio") from None
        if not len(samples):
            raise InputError("is empty: it has no samples")
        soundfile.write(buffer := io.BytesIO(), samples, rate, "FLOAT", format="WAV")
        return buffer.getvalue()

    def _compute_features(self, files: tf.Tensor, indices: tf.Tensor) -> DecodedFiles:
        def compute_frames(data: tf.Tensor) -> tf.Tensor:
            frames = compute_log_mel(resample_audio(*decode_wav(data, self._max_seconds)))
            frames = tf.pad(frames, [[0, -tf.shape(frames)[0] % FRAMES_PER_POSITION], [0, 0]])
            return assert_valid(tf.reduce_all(tf.math.is_finite(frames)), frames)

        return decode_files(compute_frames, files, indices, tf.float16)
