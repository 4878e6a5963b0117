"""An export whose search is compiled with XLA."""

import os

import pytest
from sample_sources import SOURCES
from saved_graph import SavedGraph, assert_weights_stored_once
from serving import compute_expected_outputs

pytestmark = [pytest.mark.xdist_group("export"), pytest.mark.slow]


def test_xla_export_compiles_nothing_after_warmup(
    older_tensorflow, xla_export, variable_length_model, xla_dump_directory
):
    def count_compilations():
        return len(list(xla_dump_directory.glob("*before_optimizations.txt")))

    # For 1 and 8 rows, of 32 tokens and, if max_length allows, of 64.
    expected_count = count_compilations() + variable_length_model.config.model.max_length // 16
    older_tensorflow("replay_warmup", xla_export)
    assert count_compilations() == expected_count
    batches = [["the " * length] * (1 + length % 5) for length in range(20, 70)]
    batches += [SOURCES[:row_count] for row_count in (0, 9, 20, 60)]
    for lines in batches:
        older_tensorflow("predict", xla_export, text=lines)
    assert count_compilations() == expected_count


def test_xla_export_stores_each_weight_once(xla_export, variable_length_model):
    assert_weights_stored_once(xla_export, variable_length_model)


def test_xla_export_matches_python(xla_export, variable_length_model, request):
    # Each process compiles each shape once, so reuse the process of the warm-up test.
    version = "older" if os.environ.get("OLDER_TENSORFLOW_PYTHON") else "current"
    call_function = request.getfixturevalue(f"{version}_tensorflow")
    nodes = SavedGraph(xla_export).get_nodes("serving_default")
    assert any(node.attr["_XlaMustCompile"].b for node in nodes)
    for lines in (SOURCES[:5], [*SOURCES[:12], "the dog " * 20, "", "dog " * 100], []):
        outputs = call_function("predict", xla_export, text=lines)
        assert outputs == compute_expected_outputs(variable_length_model, lines, beam=16)
    assert len(call_function("predict", xla_export, "n_best", text=[""])["score"][0]) == 2
    batches = [[line] for line in SOURCES[:16]]
    sequential, concurrent = (
        call_function("predict_on_threads", xla_export, batches, thread_count, "")
        for thread_count in (1, 8)
    )
    assert concurrent == sequential
