import re

import pytest
import tensorflow_datasets as tfds
from files import ROOT

from semdraft_tf import Config
from semdraft_tf.cli.config_file import read_yaml_flags
from semdraft_tf.cli.main import create_parser
from semdraft_tf.cli.options import get_given_settings
from semdraft_tf.models.draft_transformer import DraftTransformer
from semdraft_tf.models.drafts.semantic import GeneratorDraft


@pytest.mark.parametrize(
    "name",
    ["wmt14-de-en", "wmt14-en-de", "wmt14-fr-en", "wmt14-en-fr", "wmt16-ro-en", "wmt16-en-ro"],
)
def test_wmt_recipe_is_consistent_with_commands_in_its_comments(name):
    file, parse = ROOT / "recipes" / f"{name}.yaml", create_parser().parse_args
    commands = re.findall(r"python (\w+)\.py (.*)", file.read_text())
    training, scoring = (parse([command, *flags.split()]) for command, flags in commands)
    recipe = parse(["train", *read_yaml_flags(ROOT / training.config)])
    assert recipe.preset == "paper"
    assert recipe.languages == scoring.languages == name.split("-")[1:]
    assert (recipe.out, recipe.dataset) == (scoring.model, scoring.dataset)
    assert tfds.builder(recipe.dataset).info.features.languages == sorted(recipe.languages)


def test_long_recipe_has_generator_and_at_most_three_million_weights():
    flags = read_yaml_flags(ROOT / "recipes" / "multi30k-long.yaml")
    recipe = create_parser().parse_args(["train", *flags])
    model = DraftTransformer(
        Config.from_preset(recipe.preset, **get_given_settings(recipe, Config.list_fields()))
    )
    assert isinstance(model.draft, GeneratorDraft)
    assert model.count_params() <= 3_000_000
