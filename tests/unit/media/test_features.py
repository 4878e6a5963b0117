"""Feature extraction from audio, image and `.npy` files, and the lists of those files."""

import io
import sys

import numpy as np
import pytest
import soundfile
import tensorflow as tf
from models import INFERENCE_CONTEXT, SMALL_SETTINGS, create_small_model
from PIL import Image, ImageOps

from semdraft_tf import Config, Corpus, InputError, word_error_rate
from semdraft_tf.common.token_ids import END
from semdraft_tf.config.schema import ModelConfig
from semdraft_tf.layers.front_ends import apply_spec_augment
from semdraft_tf.layers.random import StepRandomGenerator
from semdraft_tf.layers.transformer import EncodedSequence
from semdraft_tf.media.extractor_factory import create_extractor
from semdraft_tf.media.feature_store import FeatureStore, serialize_npy
from semdraft_tf.media.image_decoding import decode_image
from semdraft_tf.media.speech import compute_log_mel, resample_audio
from semdraft_tf.models.draft_transformer import DraftTransformer
from semdraft_tf.models.losses.ctc import compute_ctc_nll


@pytest.fixture(scope="module")
def speech():
    return create_extractor(ModelConfig(source="speech", max_length=26))  # two seconds


def create_chirp(rate, seconds=0.6):
    time = np.arange(int(rate * seconds)) / rate
    return 0.5 * np.sin(2 * np.pi * (300 * time + 1500 * time**2)) * np.sin(np.pi * time / seconds)


def encode_audio(samples, rate=16_000, subtype="PCM_16", format="WAV"):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format)
    return file.getvalue()


def encode_image(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def test_resampled_tone_matches_reference_and_peaks_in_its_mel_band():
    def create_tone(rate):
        return np.sin(2 * np.pi * 1000 * np.arange(rate // 2) / rate).astype("float32")

    for rate in (8000, 44_100):
        actual = resample_audio(tf.constant(create_tone(rate)), tf.constant(rate))
        assert len(actual) == 8000
        np.testing.assert_allclose(actual[500:-500], create_tone(16_000)[500:-500], atol=2e-3)
    frames = compute_log_mel(tf.concat([create_tone(16_000), tf.zeros(8000)], 0))
    low, middle, high = (np.log1p(hertz / 700) for hertz in (60, 1000, 7600))
    assert frames.shape == (100, 80)
    assert np.argmax(frames[20]) == round(81 * (middle - low) / (high - low)) - 1


def test_speech_features_are_equal_across_audio_formats(speech):
    pcm16 = encode_audio(create_chirp(16_000))
    variants = [encode_audio(create_chirp(rate), rate) for rate in (8000, 22_050, 48_000)]
    variants += [
        encode_audio(create_chirp(16_000), subtype=x)
        for x in ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")
    ]
    variants += [encode_audio(np.outer(create_chirp(16_000), [0, 0.5]), format="WAVEX")]
    variants += [pcm16[:36] + b"LIST\5\0\0\0data!\0" + pcm16[36:]]  # metadata, of an odd size
    variants += [pcm16[:40] + b"\xff" * 4 + pcm16[44:]]  # a placeholder size, as in a pipe
    variants += [pcm16[:34] + b"\x0c" + pcm16[35:]]  # 12 bits, in two bytes
    prepared_files = map(
        speech.prepare_input, [*variants, encode_audio(create_chirp(16_000), format="FLAC")]
    )
    files = [pcm16, *variants, *prepared_files]
    features, indices = speech.extract_features(files)
    assert list(indices) == list(range(len(files)))
    for file_features in features[1:]:
        np.testing.assert_allclose(file_features, features[0], atol=0.03)
    pcm8 = encode_audio(create_chirp(16_000), subtype="PCM_U8")
    np.testing.assert_array_equal(*speech.extract_features([pcm8, speech.prepare_input(pcm8)])[0])


def test_invalid_audio_raises_its_reason_and_does_not_affect_valid_files(speech):
    valid_file, flac = (
        encode_audio(create_chirp(16_000)),
        encode_audio(create_chirp(16_000), format="FLAC"),
    )
    invalid_files = {
        "not WAV or FLAC": b"RIFF and then some text",
        "truncated": valid_file[:-500],
        "shorter than its header": encode_audio(create_chirp(16_000), format="RF64")[:-500],
        "no length": flac[:22] + bytes(4) + flac[26:],
        "no samples": encode_audio([]),
        "lasts 2.10 s, over the 2.00 s": encode_audio(create_chirp(8000, 2.1), 8000),
        "last dimension": serialize_npy(np.ones((3, 5), "float16")),
    }
    for reason, data in invalid_files.items():
        with pytest.raises(InputError, match=reason):
            speech.prepare_input(data)
    rng = np.random.default_rng(0)
    fuzzed = [valid_file[:offset] + rng.bytes(3) + valid_file[offset + 3 :] for offset in range(44)]
    files = [
        b"",
        *invalid_files.values(),
        encode_audio([np.nan] * 999, subtype="FLOAT"),
        valid_file,
        *fuzzed,
    ]
    features, indices = speech.extract_features(files)
    assert indices[0] == files.index(valid_file)
    np.testing.assert_array_equal(features[0], speech.extract_features([valid_file])[0][0])
    assert len(speech.extract_features(tf.constant([], tf.string))[1]) == 0


def test_npy_features_are_read_for_any_dtype_and_shape():
    extractor = create_extractor(ModelConfig(source="image", grid_depth=4, max_length=8))
    grid = np.arange(24.0).reshape(2, 3, 4)
    files = [serialize_npy(grid.astype(dtype)) for dtype in ("float16", "float32", "float64")]
    files += [
        extractor.prepare_input(serialize_npy(x))
        for x in (np.asfortranarray(grid), grid.astype(">i4"))
    ]
    invalid_files = [
        serialize_npy(x) for x in (grid * np.nan, grid.T, np.ones((8, 4)), np.array([{}] * 4))
    ]
    invalid_files += [files[0][:-8], files[0].replace(b")", b"(")]
    features, indices = extractor.extract_features(files + invalid_files)
    assert list(indices) == list(range(len(files)))
    assert features.to_list() == [grid.reshape(6, 4).tolist()] * len(files)
    for data in invalid_files:
        with pytest.raises(InputError):
            extractor.prepare_input(data)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_decode_image_applies_exif_orientation_like_pillow(format):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), "uint8")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif.update({0x010F: "a camera", 0x0112: orientation})
        data = encode_image(Image.fromarray(pixels), format, exif=exif)
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        np.testing.assert_allclose(decode_image(tf.constant(data), 16), expected, atol=2)


def test_decode_image_composites_gray_palette_and_alpha_modes_over_white():
    gray = np.kron([[0, 255], [255, 102]], np.ones((8, 8))).astype("uint8")
    image = Image.fromarray(gray)
    rgba = np.dstack([np.where(gray == 255, 77, 0)] * 3 + [255 - gray]).astype("uint8")
    files = [encode_image(image.convert(mode)) for mode in ("L", "P", "RGB", "LA")]
    files += [encode_image(image.convert(mode), "JPEG", quality=100) for mode in ("L", "CMYK")]
    files += [encode_image(Image.fromarray(x)) for x in (rgba, gray.astype("uint16") * 257)]
    color_keyed = image.point(lambda x: 9 if x == 255 else x).convert("P")
    files += [encode_image(color_keyed, transparency=9)]
    files += [encode_image(image.quantize(3), bits=bits) for bits in (2, 4)]
    indexed = Image.fromarray(gray // 102)  # 0, 102 and 255 become the indices 0, 1 and 2
    indexed.putpalette([0] * 3 + [102] * 3 + [9] * 3)
    files += [encode_image(indexed, bits=2, transparency=2)]
    for data in files:
        np.testing.assert_allclose(
            decode_image(tf.constant(data), 16), np.dstack([gray] * 3), atol=2
        )
    bilevel = Image.fromarray(gray > 128)
    np.testing.assert_allclose(
        decode_image(tf.constant(encode_image(bilevel)), 16), bilevel.convert("RGB")
    )


@pytest.mark.parametrize(("source", "depth"), [("speech", 640), ("image", 6)])
def test_feature_padding_does_not_change_encoder_states(source, depth):
    model = DraftTransformer(Config.from_preset("tiny", source=source, **SMALL_SETTINGS), depth)
    features = np.random.default_rng(0).normal(size=(1, 5, depth)).astype("float16")
    features[0, 1], features[0, -1] = 0, END
    padded_features = np.pad(features, [(0, 0), (0, 3), (0, 0)])
    states, valid_mask = model.encode(padded_features, context=INFERENCE_CONTEXT)
    assert list(np.ravel(valid_mask)) == [True] * 5 + [False] * 3
    expected = model.encode(features, context=INFERENCE_CONTEXT).states
    np.testing.assert_allclose(states[:, :5], expected, atol=1e-5)


def test_spec_augment_masks_stay_within_band_and_time_limits():
    keep_mask = apply_spec_augment(
        tf.ones((200, 120, 80)), tf.fill([200], 100.0), 0.2, StepRandomGenerator(1, 1, 0)
    ).numpy()
    masked_bands, masked_frames = (
        (~keep_mask.any(axis=1)).sum(axis=1),
        (~keep_mask.any(axis=2)).sum(axis=1),
    )
    assert 24 < masked_bands.max() <= 32
    assert 15 < masked_frames.max() <= 20
    assert keep_mask[:, 100:].any(axis=2).all()


def test_ctc_loss_and_gradient_match_full_vocabulary_reference():
    model, rng = create_small_model(), np.random.default_rng(0)
    states = tf.constant(rng.normal(size=(4, 7, 16)), tf.float32)
    labels = np.array([[9, 9, 12, 9, END], [20, END, 0, 0, 0], [9, 9, END, 0, 0], [0] * 5], "int32")
    positions = [7, 4, 3, 0]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(states)
        source = EncodedSequence(states, tf.sequence_mask(positions))
        actual = compute_ctc_nll(model, source, labels)
        logits = model.output_layer.compute_logits(states, context=INFERENCE_CONTEXT)[:2]
        sparse = tf.sparse.from_dense(labels[:2])
        expected = tf.nn.ctc_loss(sparse, logits, None, positions[:2], False, blank_index=0)
    np.testing.assert_allclose(actual, [*expected, 0, 0], atol=1e-4)
    for x in (states, model.embedding.table.value):
        gradient, expected_gradient = (
            tf.convert_to_tensor(tape.gradient(y, x)) for y in (actual, expected)
        )
        np.testing.assert_allclose(gradient, expected_gradient, atol=1e-4)


def test_word_error_rate_matches_known_edit_count():
    hypotheses, references = (
        ["the dog dont run", "One, two two!"],
        ["A dog don't run far.", "one two"],
    )
    assert word_error_rate(hypotheses, references) == pytest.approx(100 * 3 / 7)


def write_media_corpus(directory, names, *texts):
    (directory / "list").write_bytes(names.encode())
    for index, text in enumerate(texts):
        (directory / f"text{index}").write_text(text)
    return Corpus.from_list(
        directory / "list", *(directory / f"text{n}" for n in range(len(texts)))
    )


def test_captions_in_columns_or_repeated_lines_give_equal_rows_and_references(tmp_path):
    for name in ("a  b", "e\u0301"):
        (tmp_path / name).write_text(name)
    columns = write_media_corpus(
        tmp_path, "\ufeffa  b\r\ne\u0301 \r\n\r\n", "one\nthree\n", "two\n\n"
    )
    lines = write_media_corpus(tmp_path, "a  b\ne\u0301\na  b", "one\nthree\ntwo\n")
    paths = [str(tmp_path / name) for name in ("a  b", "e\u0301")]
    assert columns.columns() == lines.columns() == [paths, ["one", "three"], ["two", "three"]]
    assert set(filter(all, columns)) == set(lines)
    held_out = lines.select_held_out(1)
    assert {row[0] for row in held_out}.isdisjoint(row[0] for row in lines.exclude_rows(held_out))
    original_digest = lines.compute_digest()
    (tmp_path / "a  b").write_text("another picture")
    assert (
        write_media_corpus(tmp_path, "a  b\ne\u0301\na  b", "one\nthree\ntwo\n").compute_digest()
        != original_digest
    )


def test_invalid_media_file_error_names_its_path_and_list_line(tmp_path, speech):
    files = {"good": encode_audio(create_chirp(8000), 8000), "empty": b"", "text": b"hello"}
    files["nan"] = encode_audio([np.nan] * 999, subtype="FLOAT")
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(
        InputError, match=r"line 2: \S+gone is missing\n.*line 3: \S+empty is empty"
    ):
        write_media_corpus(tmp_path, "good\ngone\nempty\n", "a\nb\nc\n")
    with pytest.raises(InputError, match="line 2: a line names one file"):
        write_media_corpus(tmp_path, "good\n\ngood\n", "a\nb\nc\n")
    for name in ("nan", "text"):
        corpus = write_media_corpus(tmp_path, f"good\n{name}\n", "a\nb\n")
        with pytest.raises(InputError, match=rf"line 2: \S+{name} is damaged"):
            FeatureStore(corpus.files, speech, None)
    (tmp_path / "text").write_bytes(files["good"])
    with pytest.raises(InputError, match="text has changed"):
        FeatureStore(corpus.files, speech, None)
    with pytest.raises(InputError, match="two-target"):
        Corpus.from_list(tmp_path / "list", "train.en", "train.de")


def test_train_rejects_file_list_without_source_or_with_table_option(tmp_path, command):
    (tmp_path / "a.wav").write_bytes(encode_audio(create_chirp(8000), 8000))
    write_media_corpus(tmp_path, "a.wav\n", "one\n")
    flags = "train", "--train", tmp_path / "list", tmp_path / "text0", "--out", tmp_path / "run"
    with pytest.raises(InputError, match="give --source"):
        command(*flags)
    with pytest.raises(InputError, match="--skip-bad-rows is for tables"):
        command(*flags, "--source", "speech", "--skip-bad-rows")


def test_incompatible_setting_or_missing_extra_raises_input_error(monkeypatch):
    with pytest.raises(InputError, match="word_drop needs a source of text"):
        Config.from_preset("tiny", source="image", word_drop=0.1)
    for module, source in (("soundfile", "speech"), ("keras_hub", "image")):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(InputError, match=rf"pip install '\.\[{source}\]'"):
            create_extractor(ModelConfig(source=source))
