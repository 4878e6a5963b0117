"""Convert DIRECTORY/weights.npz to a CTranslate2 model in DIRECTORY. Argument: DIRECTORY."""

import functools
import sys
from pathlib import Path

import numpy as np
from ctranslate2.specs import TransformerSpec

model_directory = Path(sys.argv[1])
weights = dict(np.load(model_directory / "weights.npz"))
encoder_layers, decoder_layers, head_count = weights.pop("architecture").tolist()
tokens = weights.pop("tokens").tolist()
spec = TransformerSpec.from_config((encoder_layers, decoder_layers), head_count)
for weight_path, value in weights.items():
    *parent_keys, attribute = weight_path.split(".")
    parent = functools.reduce(
        lambda node, key: node[int(key)] if key.isdigit() else getattr(node, key), parent_keys, spec
    )
    setattr(parent, attribute, value)
spec.config.layer_norm_epsilon = 1e-6
spec.config.bos_token = spec.config.decoder_start_token = "<start>"
spec.config.add_source_eos = True
spec.register_source_vocabulary(tokens)
spec.register_target_vocabulary(tokens)
spec.validate()
spec.optimize()
spec.save(str(model_directory))
