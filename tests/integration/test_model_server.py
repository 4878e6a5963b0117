"""TF Serving's warm-up records and configuration files, and the server itself."""

import contextlib
import json
import os
import shutil
import subprocess
import time
import urllib.request

import numpy as np
import pytest
import yaml
from processes import find_free_ports
from sample_sources import EDGE_CASES, SOURCES
from serving import CONFIG_DIRECTORY, SIGNATURES, compute_expected_outputs

pytestmark = pytest.mark.xdist_group("export")

SERVICES = yaml.safe_load((CONFIG_DIRECTORY / "compose.yaml").read_text())["services"]


def test_warmup_records_parse_as_prediction_logs_and_replay(older_tensorflow, demo_export):
    replayed = older_tensorflow("replay_warmup", demo_export)
    assert [signature for signature, _, _ in replayed] == [SIGNATURES[0], *SIGNATURES]
    for _, row_count, outputs in replayed:
        assert {len(output) for output in outputs.values()} == {row_count}
        assert np.min(outputs["score"]) < 0


def test_model_config_parses(older_tensorflow):
    text = (CONFIG_DIRECTORY / "models.config").read_text()
    assert older_tensorflow("parse_model_config", text) == [("ende", "/models/ende", "tensorflow")]


@pytest.mark.slow
def test_batching_config_parses_and_admits_warmup_batches(older_tensorflow, xla_export):
    if not (source := os.environ.get("TF_SERVING_SOURCE")):
        pytest.skip(
            "tensorflow-serving-api lacks BatchingParameters: "
            "set TF_SERVING_SOURCE to a clone of tensorflow/serving"
        )
    text = (CONFIG_DIRECTORY / "batching.config").read_text()
    config = older_tensorflow("parse_batching_config", text, source)
    max_row_count = max(count for _, count, _ in older_tensorflow("replay_warmup", xla_export))
    assert max_row_count <= config["max_execution_batch_size"] <= config["max_batch_size"]


@pytest.mark.parametrize("name", SERVICES)
def test_compose_service_binds_localhost_and_names_existing_files(name):
    service = SERVICES[name]
    assert {port.rsplit(":", 2)[0] for port in service["ports"]} == {"${BIND_ADDRESS:-127.0.0.1}"}
    assert service["volumes"] == [".:/models:ro"]
    files = [flag.split("=/models/")[1] for flag in service["command"] if "_file=" in flag]
    assert files and all((CONFIG_DIRECTORY / file).is_file() for file in files)
    assert "cpu-session.config" not in files or "--xla" not in " ".join(service["command"])


def send_rest_request(url, body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, body and json.dumps(body).encode(), timeout=60) as response:
        return json.load(response)


@pytest.fixture(params=["no flags", "compose"])
def server(request, demo_export, tmp_path):
    """The model's REST URL and the gRPC address, once the model is available."""
    shutil.copytree(demo_export, tmp_path / "ende" / "1")
    for file in CONFIG_DIRECTORY.glob("*.config"):
        (tmp_path / file.name).write_text(file.read_text().replace("/models", str(tmp_path)))
    flags = ["--model_name=ende", f"--model_base_path={tmp_path}/ende"]
    if request.param == "compose":
        flags = [flag.replace("=/models", f"={tmp_path}") for flag in SERVICES["cpu"]["command"]]
    grpc_port, rest_port = find_free_ports(2)
    flags += [f"--port={grpc_port}", f"--rest_api_port={rest_port}"]
    url, deadline = f"http://127.0.0.1:{rest_port}/v1/models/ende", time.monotonic() + 300
    with subprocess.Popen(["tensorflow_model_server", *flags]) as process:
        try:
            while True:
                assert process.poll() is None, "the server exited"
                assert time.monotonic() < deadline, "the model was not available in 300 seconds"
                with contextlib.suppress(OSError):
                    if send_rest_request(url)["model_version_status"][0]["state"] == "AVAILABLE":
                        break
                time.sleep(0.2)
            yield url, f"127.0.0.1:{grpc_port}"
        finally:
            process.kill()


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on the PATH"
)
def test_model_server_over_rest_and_grpc_matches_python(older_tensorflow, server, demo_model):
    (model_url, address), lines = server, SOURCES + EDGE_CASES
    url, expected = f"{model_url}:predict", compute_expected_outputs(demo_model, lines)
    assert send_rest_request(url, {"inputs": {"text": lines}})["outputs"] == expected
    assert older_tensorflow("predict_over_grpc", address, "ende", lines) == expected

    (row,) = send_rest_request(url, {"instances": SOURCES[:1]})["predictions"]
    request = {"signature_name": "n_best", "instances": SOURCES[:1]}
    (n_best,) = send_rest_request(url, request)["predictions"]
    assert n_best["translation"][0] == row["translation"] == expected["translation"][0]
    pair = {"text": SOURCES[0], "translation": row["translation"]}
    request = {"signature_name": "score", "instances": [pair]}
    (scored,) = send_rest_request(url, request)["predictions"]
    assert scored["score"] == pytest.approx(row["score"], abs=1e-3)
