"""Print the API reference, docs/api.md, from the docstrings. `make docs` runs this."""

import annotationlib
import inspect
import re
from typing import Any

import semdraft_tf

SECTIONS = {
    "Models": "Translator load average Reranker Config InputError",
    "Data": "Corpus Vocabulary token_batches dataset_corpus demo_corpus with_partners distilled "
    "three_way",
    "Callbacks": "KLAnnealing GeneratorWarmup ValidationBleu TrainingProgress",
    "Evaluation": "score_translations rouge word_error_rate compare probe_draft draft_vectors "
    "MissingWords cross_attention plot_attention plot_curves",
    "Extension interfaces": "register_component Draft LatentDraft Loss Conditioning "
    "EncodedSequence ModelOutput ForwardContext",
}
# The documented methods of each class. Its other members are internal, or inherited from Keras.
METHODS = {
    "Translator": "from_preset batches compile fit predict translate translate_n_best score save "
    "export",
    "Config": "from_preset replace to_dict",
    "Corpus": "from_files from_pairs from_text from_sentences from_list concatenate columns",
    "Vocabulary": "train load save encode decode",
    "MissingWords": "translate",
    "Draft": "compute_conditioning create_losses create_training_overrides",
    "LatentDraft": "compute_latent",
    "Loss": "compute_values compute_weight compute_penalties",
    "EncodedSequence": "compute_masked_mean",
    "ModelOutput": "sum_by_pair",
    "ForwardContext": "apply_dropout",
}
HEADER = """# API reference

Every name below is an attribute of `semdraft_tf`. [Python and notebooks](python.md) shows them in use.
This page is generated from the docstrings by `make docs`."""  # noqa: E501


def format_signature(name: str, value: Any) -> str:
    """Return `name` with the parameters of `value`, without annotations or long defaults."""
    function = value.__init__ if inspect.isclass(value) and "__new__" not in vars(value) else value
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    for index, parameter in enumerate(parameters):
        if not isinstance(parameter.default, type | str | float | int | tuple | None):
            parameters[index] = parameter.replace(default=...)
    return name + str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def format_docstring(docstring: str) -> str:
    """Convert Google-style sections to Markdown lists."""

    def format_section(match: re.Match[str]) -> str:
        title, body = match[1], inspect.cleandoc("\n" + match[2])
        if title != "Returns":
            body = re.sub(r"(?m)^(\S+): ", r"- `\1`: ", body).replace("\n    ", "\n  ")
        return f"*{title}*\n\n{body}\n"

    pattern = r"(?m)^(Args|Returns|Raises|Attributes):\n((?:    .*\n)+)"
    return re.sub(pattern, format_section, docstring + "\n").strip()


def format_entry(heading: str, name: str, value: Any) -> str:
    if not value.__doc__:
        raise ValueError(f"{name} has no docstring")
    docstring = format_docstring(inspect.cleandoc(value.__doc__))
    return f"{heading} {name}\n\n`{format_signature(name, value)}`\n\n{docstring}"


def generate_reference() -> str:
    if names := set(" ".join(SECTIONS.values()).split()) ^ set(semdraft_tf.__all__):
        raise ValueError(f"SECTIONS and semdraft_tf.__all__ differ in {sorted(names)}")
    blocks = [HEADER]
    for title, section_names in SECTIONS.items():
        blocks.append(f"## {title}")
        for name in section_names.split():
            blocks.append(format_entry("###", name, value := getattr(semdraft_tf, name)))
            for method in METHODS.get(name, "").split():
                blocks.append(format_entry("####", f"{name}.{method}", getattr(value, method)))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    print(generate_reference(), end="")
