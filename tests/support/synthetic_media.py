"""Synthetic recordings and images with English and German texts, and a small image backbone."""

import random

import numpy as np
import soundfile
from PIL import Image

# For each English word, its German translation and the frequency of its tone in Hz.
TONES = {"low": ("tief", 300), "middle": ("mittel", 900), "high": ("hoch", 2700)}
COLORS = {"red": "rot", "green": "grün", "blue": "blau", "black": "schwarz"}


def write_media_corpus(directory, split, example_count, write_example):
    """Return the paths of a file list, its English texts and its German texts.

    `write_example(stem, generator)` writes one media file and returns its name and two texts.
    """
    generator = random.Random(split)
    rows = [write_example(directory / f"{split}{i}", generator) for i in range(example_count)]
    paths = [directory / f"{split}.{suffix}" for suffix in ("list", "en", "de")]
    for path, column in zip(paths, zip(*rows, strict=True), strict=True):
        path.write_text("\n".join(column) + "\n", "utf-8")
    return paths


def write_recording(stem, generator):
    words = generator.choices(list(TONES), k=generator.randint(1, 3))
    sample_rate = generator.choice([8000, 11_025])
    time = np.arange(int(sample_rate * generator.uniform(0.14, 0.17))) / sample_rate
    tones = [np.sin(2 * np.pi * TONES[word][1] * time) * (time < 0.1) / 2 for word in words]
    soundfile.write(path := stem.with_suffix(".wav"), np.concatenate(tones), sample_rate)
    return path.name, " ".join(words), " ".join(TONES[word][0] for word in words)


def write_image(stem, generator):
    top, bottom = generator.sample(list(COLORS), 2)
    image = Image.new("RGB", (generator.randint(20, 60), 40), top)
    image.paste(bottom, (0, generator.randint(16, 24), image.width, 40))
    image.save(path := stem.with_suffix(generator.choice([".png", ".jpg"])))
    return path.name, f"{top} above {bottom}", f"{COLORS[top]} über {COLORS[bottom]}"


def write_backbone_preset(directory):
    import keras  # deferred, because these imports take seconds
    import keras_hub

    keras.utils.set_random_seed(0)
    backbone = keras_hub.models.VGGBackbone([1] * 3, [16] * 3, image_shape=(32, 32, 3))
    backbone.save_to_preset(str(directory))
    keras_hub.layers.VGGImageConverter(scale=1 / 128, offset=-1).save_to_preset(str(directory))
