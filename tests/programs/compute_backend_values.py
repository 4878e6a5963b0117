"""A forward pass, a search and a training step on the current Keras back end.

As a program, it takes a weights file and an output file, both .npz.
"""

import sys

import keras
import numpy as np

from semdraft_tf import Config, ForwardContext
from semdraft_tf.common.token_ids import END, FIRST_TEXT_ID
from semdraft_tf.config.schema import SearchConfig
from semdraft_tf.decoding.decoders import create_search
from semdraft_tf.decoding.fixed_loop import run_fixed_search
from semdraft_tf.models.draft_transformer import DraftTransformer
from semdraft_tf.models.network_decoder import NetworkDecoder

BATCH = {
    "source": np.array([[20, 31, 42, END], [53, END, 0, 0]], "int32"),
    "target": np.array([[25, END, 0], [36, 47, END]], "int32"),
}


def create_model():
    """Training draws no noise, because the back ends have different random generators."""
    settings = {"width": 8, "heads": 2, "filter_size": 8, "encoder_layers": 1, "decoder_layers": 1}
    settings |= {"vocabulary_size": 64, "draft": "generator", "draft_gate": False}
    return DraftTransformer(Config.from_preset("tiny", dropout=0, word_drop=0, **settings))


def compute_values(model):
    """A dictionary of arrays. JAX compiles each function, and TensorFlow runs it eagerly."""
    piece_bytes = [b" w%d" % token if token >= FIRST_TEXT_ID else b"" for token in range(64)]
    search = create_search(
        model.config.model, piece_bytes, SearchConfig(beam=2, n_best=2, refine=1)
    )
    decoder = NetworkDecoder(model, ForwardContext())

    def run_loop(search, decoder, cache, limits):
        return run_fixed_search(search, decoder, cache, keras.ops.minimum(limits, 4), 4)

    def run_inference(batch):
        return model(batch) | decoder.search_batch(search, run_loop, batch["source"], {})._asdict()

    is_jax = keras.backend.backend() == "jax"
    if is_jax:
        import jax

        run_inference = jax.jit(run_inference)
    values = {name: np.array(x) for name, x in run_inference(BATCH).items()}
    model.compile(keras.optimizers.SGD(0.1), run_eagerly=not is_jax)
    values["loss"] = model.train_on_batch(BATCH, return_dict=True)["loss"]
    return values | {f"weight_{index}": x for index, x in enumerate(model.get_weights())}


if __name__ == "__main__":
    model = create_model()
    model.set_weights(list(np.load(sys.argv[1]).values()))
    np.savez(sys.argv[2], backend=keras.backend.backend(), **compute_values(model))
