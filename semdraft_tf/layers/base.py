"""The base class of all layers, and traversal of a layer tree."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras

from semdraft_tf import keras_internals


class Layer(keras.layers.Layer):
    """Creates float32 weights in its constructor, and computes in the type of its input.

    One model can therefore train in bfloat16 and translate in float32.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        self.built = True

    def add_weight(self, *args: Any, **kwargs: Any) -> keras.Variable:
        # Otherwise a mixed-precision model around this layer would cast the weight.
        return super().add_weight(*args, **kwargs | {"autocast": False})


def walk_attributes(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each layer and variable under `node` with its attribute path, parents first.

    A path such as `encoder.blocks.0` does not depend on the order in which layers were created.
    """
    if isinstance(node, keras.Layer | keras.Variable):
        yield path, node
    if isinstance(node, keras.Layer):
        node = keras_internals.get_own_attributes(node)
    if isinstance(node, Mapping | list | tuple):
        for name, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from walk_attributes(child, f"{path}.{name}".lstrip("."))
