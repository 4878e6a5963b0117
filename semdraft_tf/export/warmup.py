"""The requests that TF Serving replays before it routes traffic to a version."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

from semdraft_tf.export.signatures import Signatures
from semdraft_tf.inference.fixed_shapes import list_batch_shapes


class Request(NamedTuple):
    signature: str
    inputs: dict[str, list[Any]]


def create_sample_requests(signatures: Signatures) -> list[Request]:
    """Return one request per signature, and a small one. Their texts are frequent pieces."""
    vocabulary = signatures.graph.tokenizer.vocabulary
    frequent_ids = [i for i, text in enumerate(vocabulary.piece_bytes) if text[:1] == b" " != text][
        :60
    ]
    short, medium, long = vocabulary.decode(
        [frequent_ids[-4:], frequent_ids[-16:], frequent_ids[::2]]
    )
    text = [short, medium, "", long, short, f"{medium}! A {short} ½ 🙂"]
    # These rows exceed the limit of `is_small_cpu_request`, even as files with an empty one.
    sources = {signatures.source_name: signatures.create_sample_sources(text)}
    return [
        Request("serving_default", {name: rows[:1] for name, rows in sources.items()}),
        Request("serving_default", sources),
        Request("n_best", sources),
        Request("score", sources | dict.fromkeys(signatures.target_names, text[::-1])),
    ]


def create_shape_requests(graph: Any) -> list[Request]:
    """Return one request per XLA shape. With the end token, half a width needs the full one."""
    (word,) = graph.tokenizer.vocabulary.encode(["a"])  # one token, or two with its space
    return [
        Request("serving_default", {"text": ["a " * (width // 2 // len(word))] * rows})
        for width, row_counts in list_batch_shapes(graph.search).items()
        for rows in row_counts
    ]


def _encode_field(number: int, payload: bytes) -> bytes:
    """Encode a length-delimited protobuf field: that of a `BytesValue`, with another `number`."""
    return bytes([number << 3 | 2]) + BytesValue(value=payload).SerializeToString()[1:]


def _encode_prediction_log(request: Request) -> bytes:
    """Encode a PredictionLog by hand, because tensorflow-serving-api pins TensorFlow."""
    model_spec = _encode_field(1, _encode_field(3, request.signature.encode()))
    inputs = (
        _encode_field(
            2,
            _encode_field(1, name.encode())
            + _encode_field(2, tf.make_tensor_proto(x).SerializeToString()),
        )
        for name, x in request.inputs.items()
    )
    return _encode_field(6, _encode_field(1, model_spec + b"".join(inputs)))  # predict_log.request


def write_warmup(requests: Iterable[Request], export_directory: Path) -> None:
    path = export_directory / "assets.extra" / "tf_serving_warmup_requests"
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as records:
        for request in requests:
            records.write(_encode_prediction_log(request))
