"""Map a model's weights to the attribute paths of CTranslate2's `TransformerSpec`."""

from typing import Any

import numpy as np

from semdraft_tf.api.translator import Translator
from semdraft_tf.layers.embedding import encode_positions


def convert_weights(model: Translator) -> dict[str, Any]:
    """Return the arrays of a pre-norm `model` without a draft, with its architecture and tokens."""
    config, table = model.config.model, model.embedding.table.numpy()
    tokens = model.vocabulary.pieces
    weights = {
        "architecture": np.array([config.encoder_layers, config.decoder_layers, config.heads]),
        "tokens": np.array(tokens + [f"<unused{n}>" for n in range(len(table) - len(tokens))]),
        "encoder.embeddings.0.weight": table,
        "decoder.embeddings.weight": table,
        "decoder.projection.weight": table,
    }

    def add_layer_norm(path: str, layer: Any) -> None:
        weights[f"{path}.gamma"], weights[f"{path}.beta"] = layer.gain.numpy(), layer.bias.numpy()

    def add_sublayer(path: str, residual: Any, **spec_names: str) -> None:
        add_layer_norm(f"{path}.layer_norm", residual.norm)
        for attribute, spec_name in spec_names.items():
            linear = getattr(residual.sublayer, attribute)
            weights[f"{path}.{spec_name}.weight"] = np.ascontiguousarray(linear.kernel.numpy().T)
            weights[f"{path}.{spec_name}.bias"] = linear.bias.numpy()

    positions = np.array(encode_positions(np.arange(1024), config.width))
    for stack_name, stack in {"encoder": model.encoder, "decoder": model.decoder}.items():
        add_layer_norm(f"{stack_name}.layer_norm", stack.final_norm)
        weights[f"{stack_name}.position_encodings.encodings"] = positions
        for index, block in enumerate(stack.blocks):
            path = f"{stack_name}.layer.{index}"
            spec_names = {"query_key_value": "linear.0", "merge": "linear.1"}
            add_sublayer(f"{path}.self_attention", block.self_attention, **spec_names)
            add_sublayer(f"{path}.ffn", block.feed_forward, expand="linear_0", contract="linear_1")
            if stack_name == "decoder":
                spec_names = {"query": "linear.0", "key_value": "linear.1", "merge": "linear.2"}
                add_sublayer(f"{path}.attention", block.cross_attention, **spec_names)
    return weights
