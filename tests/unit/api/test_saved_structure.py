"""Changes to a model's layers are restored by loading, or refused when it is saved."""

import keras
import numpy as np
import pytest
from models import create_random_batch, create_translator

from semdraft_tf import InputError, Translator, average, load
from semdraft_tf.models.drafts.semantic import SourceDraft


def list_trainable_flags(model):
    return [weight.trainable for weight in model.weights]


def test_frozen_layers_and_their_optimizer_are_restored(vocabulary, tmp_path):
    model = create_translator(vocabulary)
    model.encoder.trainable = model.embedding.table.trainable = False
    model.encoder.blocks[0].feed_forward.trainable = True
    model.compile(run_eagerly=True)
    model.train_on_batch(create_random_batch())
    model.save(path := tmp_path / "model.keras")
    loaded = load(path, compile=True)
    assert list_trainable_flags(loaded) == list_trainable_flags(model)
    assert not loaded.encoder.trainable
    np.testing.assert_equal(*(list(map(np.array, x.optimizer.variables)) for x in (loaded, model)))

    model.embedding.table.assign(3 * model.embedding.table)
    model.save(tmp_path / "scaled.keras")
    averaged = average([path, tmp_path / "scaled.keras"])
    np.testing.assert_allclose(averaged.embedding.table, 2 * loaded.embedding.table, rtol=1e-6)


def test_freezing_after_training_keeps_the_optimizer_state(vocabulary, tmp_path):
    model = create_translator(vocabulary)
    model.compile(run_eagerly=True)
    model.train_on_batch(create_random_batch())
    model.encoder.trainable = False
    model.save(tmp_path / "model.keras")
    loaded = load(tmp_path / "model.keras", compile=True)
    assert list_trainable_flags(loaded) == list_trainable_flags(model)
    np.testing.assert_equal(*(list(map(np.array, x.optimizer.variables)) for x in (loaded, model)))


@pytest.mark.parametrize("name", ["draft", "output_layer"])
def test_replaced_component_is_refused_at_save(name, vocabulary, tmp_path):
    model = create_translator(vocabulary)
    setattr(model, name, SourceDraft(model.config.model) if name == "draft" else object())
    with pytest.raises(InputError, match=rf"{name} was changed .* register_component"):
        model.save(tmp_path / "model.keras")
    assert not list(tmp_path.iterdir())


def test_subclass_loads_only_where_it_is_registered(vocabulary, tmp_path):
    @keras.saving.register_keras_serializable("tests")
    class SourceTranslator(Translator):
        def __init__(self, *args, scale=1, **kwargs):
            super().__init__(*args, **kwargs)
            self.draft, self.scale = SourceDraft(self.config.model), scale

        def get_config(self):
            return super().get_config() | {"scale": self.scale}

    config = create_translator(vocabulary, draft="none").config
    SourceTranslator(config, vocabulary, scale=5).save(tmp_path / "model.keras")
    loaded = load(tmp_path / "model.keras")
    assert (type(loaded.draft), loaded.scale) == (SourceDraft, 5)
    del keras.saving.get_custom_objects()["tests>SourceTranslator"]
    with pytest.raises(
        InputError, match="subclass tests>SourceTranslator, which is not registered"
    ):
        load(tmp_path / "model.keras")
