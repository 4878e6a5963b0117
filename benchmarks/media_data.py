"""Generate the speech and image corpora of docs/results.md.

python -m benchmarks.media_data digits RECORDINGS_DIRECTORY OUTPUT_DIRECTORY
python -m benchmarks.media_data spoken MULTI30K_DIRECTORY OUTPUT_DIRECTORY
python -m benchmarks.media_data scenes OUTPUT_DIRECTORY

The output is {train,valid,test}.{list,en,de}, and the media files that the lists name.
"""

import argparse
import itertools
import random
import subprocess
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image, ImageDraw

from semdraft_tf.data.text import Row, read_lines

DIGIT_WORDS = (
    "zero one two three four five six seven eight nine",
    "null eins zwei drei vier fünf sechs sieben acht neun",
)
CLIP_INDICES = {"test": range(5), "valid": range(5, 8), "train": range(8, 50)}
"""Each split's recordings per speaker and digit. Indices 0 to 4 are the dataset's test split."""

COLORS = {"red": "rot", "green": "grün", "blue": "blau", "yellow": "gelb", "black": "schwarz"}
SHAPES = {
    "circle": "{}er Kreis",
    "square": "{}es Quadrat",
    "triangle": "{}es Dreieck",
    "cross": "{}es Kreuz",
}
CORNERS = {
    "top left": "oben links",
    "top right": "oben rechts",
    "bottom left": "unten links",
    "bottom right": "unten rechts",
}
IMAGE_SIZE = 224

Scene = tuple[tuple[str, str, str], ...]
"""The (color, shape, corner) of each object in an image."""


def generate_digit_rows(recordings: Path, output: Path, split: str, count: int) -> Iterator[Row]:
    """Join one to five Free Spoken Digit Dataset clips of one speaker, with random silences."""
    rng, speaker_clips = random.Random(split), dict[str, list[tuple[int, np.ndarray]]]()
    for path in sorted(recordings.glob("*.wav")):
        digit, speaker, clip_index = path.stem.split("_")
        if int(clip_index) in CLIP_INDICES[split]:
            samples, sample_rate = soundfile.read(path, dtype="int16")
            speaker_clips.setdefault(speaker, []).append((int(digit), samples))
    for filename in (f"{split}/{index}.wav" for index in range(count)):
        clips = rng.choices(speaker_clips[rng.choice(list(speaker_clips))], k=rng.randint(1, 5))
        padded_clips = [np.pad(clip, (rng.randrange(sample_rate // 8), 0)) for _, clip in clips]
        soundfile.write(output / filename, np.concatenate(padded_clips), sample_rate)
        yield filename, *(" ".join(words.split()[n] for n, _ in clips) for words in DIGIT_WORDS)


def generate_speech_rows(multi30k: Path, output: Path, split: str, count: int) -> Iterator[Row]:
    """Synthesize Multi30k's English sentences with espeak-ng."""
    stem = {"valid": "val", "test": "test2016"}.get(split, split)
    columns = (read_lines(multi30k / f"{stem}.{language}.gz") for language in ("en", "de"))

    def synthesize_pair(index: int, pair: Row) -> Row:
        filename = f"{split}/{index}.wav"
        command: list[str | Path] = ["espeak-ng", "-v", "en-us", "-w", output / filename]
        subprocess.run(command, input=pair[0].encode(), check=True)
        return filename, *pair

    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(synthesize_pair, range(count), zip(*columns, strict=True))


def list_scenes(split: str) -> list[Scene]:
    """Return the split's scenes: two objects in different corners. The splits are disjoint."""
    scenes = [
        tuple((*appearance, corner) for appearance, corner in zip(pair, corners, strict=True))
        for corners in itertools.combinations(CORNERS, 2)
        for pair in itertools.product(itertools.product(COLORS, SHAPES), repeat=2)
    ]
    random.Random(0).shuffle(scenes)
    return {"test": scenes[:300], "valid": scenes[300:400], "train": scenes[400:]}[split]


def render_scene(scene: Scene, rng: random.Random) -> Image.Image:
    image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), (rng.randint(200, 255),) * 3)
    canvas = ImageDraw.Draw(image)
    for color, shape, corner in scene:
        grid_cell = divmod(list(CORNERS).index(corner), 2)
        y, x = ((index + 0.5) * IMAGE_SIZE / 2 + rng.uniform(-12, 12) for index in grid_cell)
        radius = rng.uniform(26, 42)
        if shape == "cross":
            canvas.line([x - radius, y, x + radius, y], color, int(radius / 2))
            canvas.line([x, y - radius, x, y + radius], color, int(radius / 2))
        else:
            vertex_count = {"circle": 60, "square": 4, "triangle": 3}[shape]
            canvas.regular_polygon((x, y, radius), vertex_count, rng.uniform(-10, 10), color)
    return image


def generate_scene_rows(output: Path, split: str, count: int) -> Iterator[Row]:
    """Render up to `count` scenes, with English and German captions."""
    rng = random.Random(split)
    for index, scene in enumerate(list_scenes(split)[:count]):
        render_scene(scene, rng).save(output / (filename := f"{split}/{index}.png"))
        english = " and ".join("a {} {} at the {}".format(*attributes) for attributes in scene)
        german = " und ".join(
            f"{CORNERS[corner]} ein {SHAPES[shape].format(COLORS[color])}"
            for color, shape, corner in scene
        )
        yield filename, *(f"{text[0].upper()}{text[1:]}." for text in (english, german))


ROW_GENERATORS: dict[str, Callable[..., Iterable[Row]]] = {
    "digits": generate_digit_rows,
    "spoken": generate_speech_rows,
    "scenes": generate_scene_rows,
}


def create_corpus(corpus_name: str, directories: list[Path]) -> None:
    """Write all splits. `directories` holds any input directory, then the output directory."""
    for split, max_rows in {"train": 10_000, "valid": 300, "test": 1000}.items():
        (directories[-1] / split).mkdir(parents=True)
        rows = ROW_GENERATORS[corpus_name](*directories, split, max_rows)
        for suffix, column in zip(("list", "en", "de"), zip(*rows, strict=True), strict=True):
            (directories[-1] / f"{split}.{suffix}").write_text("\n".join(column) + "\n", "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("corpus_name", choices=ROW_GENERATORS)
    parser.add_argument("directories", nargs="+", type=Path)
    create_corpus(**vars(parser.parse_args()))
