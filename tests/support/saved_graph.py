"""Inspecting the nodes of a SavedModel's graph and their GPU kernels."""

import functools

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import kernels, op_def_registry


class SavedGraph:
    def __init__(self, export):
        (meta_graph,) = SavedModel.FromString((export / "saved_model.pb").read_bytes()).meta_graphs
        self.signatures = meta_graph.signature_def
        self._functions = {f.signature.name: f for f in meta_graph.graph_def.library.function}
        self._top_level_nodes = meta_graph.graph_def.node

    def _expand_calls(self, nodes):
        for node in nodes:
            yield node
            for value in node.attr.values():
                for function in filter(lambda f: f.name, [value.func, *value.list.func]):
                    yield from self._expand_calls(self._functions[function.name].node_def)

    def get_nodes(self, signature):
        """Return every node that a request to `signature` can run."""
        calls = {x.name.split(":")[0] for x in self.signatures[signature].outputs.values()}
        return list(
            self._expand_calls(node for node in self._top_level_nodes if node.name in calls)
        )

    def find_conditionals(self, signature):
        """Return the conditionals, where concurrent requests deadlock under cpu-session.config."""
        return [x.name for x in self.get_nodes(signature) if x.op.endswith(("If", "Case"))]

    def get_loop_nodes(self, signature):
        loops = (node for node in self.get_nodes(signature) if node.op.endswith("While"))
        return list(self._expand_calls(loops))

    def get_innermost_loop_bodies(self, signature):
        loops = (node for node in self.get_nodes(signature) if node.op.endswith("While"))
        bodies = (self._functions[loop.attr["body"].func.name] for loop in loops)
        return [b for b in bodies if not any(node.op.endswith("While") for node in b.node_def)]


def _get_attributes(node):
    """Include the defaults, which a SavedModel omits."""
    return {x.name: x.default_value for x in op_def_registry.get(node.op).attr} | dict(node.attr)


@functools.cache
def _get_gpu_kernels(op):
    """A GPU falls back on the kernels of the device type DEFAULT."""
    registered = kernels.get_registered_kernels_for_op(op).kernel
    return [k for k in registered if k.device_type in ("GPU", "DEFAULT") and not k.label]


def _find_gpu_kernel(node):
    """Return a kernel for the node's types with no floats or strings in host memory, or None."""
    attributes, op = _get_attributes(node), op_def_registry.get(node.op)
    types = {
        x.name: attributes[x.type_attr].type if x.type_attr else x.type
        for x in (*op.input_arg, *op.output_arg)
    }

    def is_satisfied(constraint):
        value, allowed = attributes[constraint.name], constraint.allowed_values.list
        return value.type in allowed.type or value.s in allowed.s

    candidates = (
        kernel
        for kernel in _get_gpu_kernels(node.op)
        if all(map(is_satisfied, kernel.constraint))
        and not any(tf.as_dtype(types[name]).is_floating for name in kernel.host_memory_arg)
    )
    return None if tf.string.as_datatype_enum in types.values() else next(candidates, None)


def has_gpu_kernel(node):
    return _find_gpu_kernel(node) is not None


def find_device_to_host_copies(function):
    """Return the tensors of a FunctionDef that are written on a GPU and read in host memory.

    TensorFlow keeps a function's int32 arguments and results in host memory, whatever the device.
    """
    int32 = tf.int32.as_datatype_enum
    nodes = {node.name: node for node in function.node_def}
    host_arguments = {x.name for x in function.signature.input_arg if x.type == int32}

    def is_on_device(tensor):
        if ":" not in tensor:
            return tensor not in host_arguments
        name, output, _ = tensor.split(":")
        node = nodes[name]
        return node.op != "Const" and output not in _find_gpu_kernel(node).host_memory_arg

    host_inputs = {function.ret[x.name] for x in function.signature.output_arg if x.type == int32}
    for node in nodes.values():
        arguments = [
            x.name
            for x in op_def_registry.get(node.op).input_arg
            for _ in range(node.attr[x.number_attr].i if x.number_attr else 1)
        ]
        on_host = _find_gpu_kernel(node).host_memory_arg
        host_inputs |= {
            x for x, name in zip(node.input, arguments, strict=False) if name in on_host
        }
    return sorted(filter(is_on_device, host_inputs))


def assert_weights_stored_once(export, model):
    """Assert that `export` has the weights of `model`, no other variable, and no constant copy."""
    stored = tf.train.list_variables(str(export / "variables" / "variables"))
    shapes = [shape for name, shape in stored if name != "_CHECKPOINTABLE_OBJECT_GRAPH"]
    assert sorted(shapes) == sorted(list(weight.shape) for weight in model.weights)
    assert model.embedding.table.numpy().tobytes() not in (export / "saved_model.pb").read_bytes()
