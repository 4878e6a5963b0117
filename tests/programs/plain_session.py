"""A process that runs exports as TF Serving does, without importing this project.

It runs on the server's older TensorFlow too. It reads pickled (function name, arguments) from
standard input, and answers each with a pickled result.
"""

import faulthandler
import functools
import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tensorflow as tf
import tensorflow_text  # noqa: F401  (registers the tokenizer's ops)
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format


def get_version():
    return tf.__version__


@functools.cache
def _load_session(export, config):
    session = tf.compat.v1.Session(
        graph=tf.Graph(), config=text_format.Parse(config, tf.compat.v1.ConfigProto())
    )
    return session, tf.compat.v1.saved_model.load(session, ["serve"], export).signature_def


def _to_list(array):
    """Decode text strictly, because REST can return only UTF-8."""
    if array.ndim > 1:
        return [_to_list(row) for row in array]
    return [x.decode() if isinstance(x, bytes) else x for x in array.tolist()]


def predict(export, signature="serving_default", config="", **inputs):
    session, signatures = _load_session(export, config)
    tensors = signatures[signature]
    outputs = session.run(
        {name: output.name for name, output in tensors.outputs.items()},
        {tensors.inputs[name].name: rows for name, rows in inputs.items()},
        tf.compat.v1.RunOptions(timeout_in_ms=120_000),  # a deadline changes the threading
    )
    return {name: _to_list(array) for name, array in outputs.items()}


def predict_on_threads(export, batches, thread_count, config, name="text"):
    _load_session(export, config)
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(lambda rows: predict(export, config=config, **{name: rows}), batches))


def measure_resident_bytes(export, batches, config):
    predict_on_threads(export, batches, 2, config)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def replay_warmup(export):
    """Return the signature, the row count and the outputs of each warm-up record."""
    from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

    replayed = []
    for record in tf.data.TFRecordDataset(f"{export}/assets.extra/tf_serving_warmup_requests"):
        log = PredictionLog.FromString(record.numpy())
        assert log.WhichOneof("log_type") == "predict_log"
        request = log.predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        signature = request.model_spec.signature_name
        replayed.append((signature, len(inputs["text"]), predict(export, signature, **inputs)))
    return replayed


def parse_model_config(text):
    from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

    models = text_format.Parse(text, ModelServerConfig()).model_config_list.config
    return [(model.name, model.base_path, model.model_platform) for model in models]


def parse_batching_config(text, serving_source):
    """Return the fields that are set. The message type is compiled from `serving_source`."""
    from google.protobuf import wrappers_pb2
    from tensorflow.core.protobuf import config_pb2, named_tensor_pb2

    def expand_imports(files):
        return [x for file in files for x in [*expand_imports(file.dependencies), file]]

    imported = expand_imports(x.DESCRIPTOR for x in (wrappers_pb2, config_pb2, named_tensor_pb2))
    files = descriptor_pb2.FileDescriptorSet()
    for file in dict.fromkeys(imported):
        file.CopyToProto(files.file.add())
    with tempfile.TemporaryDirectory() as directory:
        imports_path, output_path = Path(directory, "imports_path"), Path(directory, "output_path")
        imports_path.write_bytes(files.SerializeToString())
        proto = "tensorflow_serving/servables/tensorflow/session_bundle_config.proto"
        flags = [f"-I{serving_source}", f"--descriptor_set_in={imports_path}", f"-o{output_path}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, proto], check=True)
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(output_path.read_bytes()).file
    added = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    message = message_factory.GetMessageClass(added.message_types_by_name["BatchingParameters"])
    return {field.name: x.value for field, x in text_format.Parse(text, message()).ListFields()}


def predict_over_grpc(address, model, text):
    import grpc
    from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

    request = predict_pb2.PredictRequest(
        model_spec={"name": model}, inputs={"text": tf.make_tensor_proto(text)}
    )
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        response = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 30)
    return {name: _to_list(tf.make_ndarray(tensor)) for name, tensor in response.outputs.items()}


if __name__ == "__main__":
    while sys.stdin.buffer.peek():
        name, arguments, keywords = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(120, exit=True)  # a deadlock ignores the deadline
        try:
            result = globals()[name](*arguments, **keywords)
            assert "semdraft_tf" not in sys.modules
        except Exception as error:
            result = RuntimeError(f"{name} failed: {error!r}")
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()
