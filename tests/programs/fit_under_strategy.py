"""Run `fit` under a tf.distribute strategy. Arguments: "mirrored" or "workers", and a directory."""

import json
import sys
from pathlib import Path

import keras
import tensorflow as tf

import semdraft_tf

strategy_name, directory = sys.argv[1], Path(sys.argv[2])
if strategy_name == "workers":
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
else:
    devices = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], devices)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

with strategy.scope():
    model = semdraft_tf.load(directory / "start.keras")
    model.compile(keras.optimizers.SGD(0.1, global_clipnorm=1.0))
corpus = semdraft_tf.demo_corpus("valid")
batches, validation_batches = (
    semdraft_tf.token_batches(corpus, model.vocabulary, config=model.config, training=training)
    for training in (True, False)
)
history = model.fit(batches, epochs=2, validation_data=validation_batches, verbose=0).history
if strategy.extended.should_checkpoint if strategy_name == "workers" else True:
    model.save(directory / "end.keras")
    (directory / "history.json").write_text(json.dumps(history))
