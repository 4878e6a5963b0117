"""The ops and variables that an export contains."""

import numpy as np
import pytest
import tensorflow as tf
from saved_graph import (
    SavedGraph,
    assert_weights_stored_once,
    find_device_to_host_copies,
    has_gpu_kernel,
)
from serving import SIGNATURES

pytestmark = pytest.mark.xdist_group("export")


@pytest.mark.parametrize("signature", SIGNATURES)
def test_default_export_has_no_op_that_needs_a_server_flag(demo_export, signature):
    graph = SavedGraph(demo_export)
    nodes = graph.get_nodes(signature)
    operations = {node.op for node in nodes}
    assert {"SentencepieceTokenizeOp", "MatMul"} <= operations
    assert ("DeviceIndex" in operations) == (signature == "serving_default")
    assert not graph.find_conditionals(signature)
    assert not [op for op in operations if op.startswith("Xla") or "PyFunc" in op]
    assert {op for op in operations if "Variable" in op or "Resource" in op} == {"ReadVariableOp"}
    assert not any(node.device or node.attr["_XlaMustCompile"].b for node in nodes)
    tensors = graph.signatures[signature]
    for tensor in (*tensors.inputs.values(), *tensors.outputs.values()):
        assert tensor.tensor_shape.dim[0].size == -1
        assert tf.as_dtype(tensor.dtype) in (tf.string, tf.float32, tf.bool)


def test_export_stores_each_weight_once_and_no_other_variable(one_token_export, one_token_model):
    assert_weights_stored_once(one_token_export, one_token_model)


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow has no GPU kernels")
class TestGpuKernels:
    @pytest.mark.parametrize("signature", SIGNATURES)
    @pytest.mark.parametrize(
        ("export", "dtype"),
        [
            ("demo_export", tf.float32),
            pytest.param("bfloat16_export", tf.bfloat16, marks=pytest.mark.slow),
        ],
    )
    def test_every_loop_op_has_a_gpu_kernel(self, export, dtype, signature, request):
        nodes = SavedGraph(request.getfixturevalue(export)).get_loop_nodes(signature)
        matmul_dtypes = {node.attr["T"].type for node in nodes if node.op == "BatchMatMulV2"}
        assert matmul_dtypes == {dtype.as_datatype_enum}
        assert ("TopKV2" in {node.op for node in nodes}) == (signature != "score")
        assert {node.op for node in nodes if not has_gpu_kernel(node)} == set()

    @pytest.mark.parametrize("signature", ["serving_default", "n_best"])
    def test_search_step_copies_only_its_row_count_to_the_host(self, demo_export, signature):
        bodies = SavedGraph(demo_export).get_innermost_loop_bodies(signature)
        assert {len(find_device_to_host_copies(body)) for body in bodies} == {1}

    def test_has_gpu_kernel_is_false_for_unsupported_dtypes(self):
        with tf.Graph().as_default():
            outputs = tf.cumsum([1.0]), tf.cumsum(np.ones(1, "int16")), tf.identity("text")
        assert [has_gpu_kernel(x.op.node_def) for x in outputs] == [True, False, False]
