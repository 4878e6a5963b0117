"""Run `model.fit`, and print the second epoch's target tokens per second, excluding padding.

Arguments: SOURCE_FILE TARGET_FILE VOCABULARY_FILE STEPS_PER_EPOCH.
"""

import sys
import time

import keras

import semdraft_tf

source_file, target_file, vocabulary_file, steps_per_epoch = sys.argv[1:]
vocabulary = semdraft_tf.Vocabulary.load(vocabulary_file)
model = semdraft_tf.Translator.from_preset("tiny", vocabulary)
model.compile()
end_times = []
timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: end_times.append(time.monotonic()))
corpus = semdraft_tf.Corpus.from_files(source_file, target_file)
batches = semdraft_tf.token_batches(corpus, vocabulary).repeat()
callbacks = [semdraft_tf.KLAnnealing(), semdraft_tf.GeneratorWarmup(), timer]
history = model.fit(batches, epochs=2, steps_per_epoch=int(steps_per_epoch), callbacks=callbacks)
print(f"\n{history.history['tokens'][1] / (end_times[1] - end_times[0])}")
