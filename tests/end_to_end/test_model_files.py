"""A model's files: the bad ones, and external data."""

import os
from pathlib import Path

import numpy as np
import pytest

from harness.onnx_graph import Graph, move_out, save
from harness.references import mismatch
from harness.small_models import classifier, pointing_at, save_apart
from harness.steps import refusal, run, save_inputs, write
from onnx import helper, numpy_helper

FOUR = np.arange(4, dtype=np.float32)


def refused(hone, *workload):
    return refusal(hone, "export", *workload, "--name", "k")


@pytest.fixture
def folder():
    """The model's folder. A file of the right size lies outside it."""
    FOUR.tofile("outside.bin")
    Path("model").mkdir()
    return Path("model")


@pytest.mark.parametrize("kept", [0, 1, 300, -40])
def test_a_truncated_file_is_refused_by_name(hone, kept):
    Path("cut.onnx").write_bytes(classifier()[0].SerializeToString()[:kept])
    assert "cut.onnx" in refused(hone, "cut.onnx", "--dim=batch=1")


def test_text_is_no_model_though_it_says_location(hone):
    assert "text.onnx" in refused(hone, write("text.onnx", "Not found at this location.\n"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "batch"),
        (["--dim=batch=1,bacth=2"], "bacth"),
        (["--dim=batch=-1"], "batch"),
        (["--dim=batch=1", "--kernel=k0"], "--kernel"),
    ],
)
def test_bad_flags_are_named(hone, flags, cause):
    assert cause in refused(hone, save(classifier()[0]), *flags)


def test_bad_tensors_are_named(hone):
    model = save(classifier()[0])
    assert "image" in refusal(hone, "run", model, "--dim=batch=1")
    for image in (np.ones((1, 3, 12, 12)), np.ones((1, 4, 12, 12), np.float32)):
        assert "image" in refusal(hone, "run", model, *save_inputs({"image": image}))
    right = save_inputs(classifier()[1].inputs)
    assert "scores" in refusal(hone, "run", model, *right, "--output=scores=y.npy")


def test_three_unsupported_operators_are_listed_in_one_message(hone):
    g = Graph()
    value = g.input("x", 4, 4)
    nodes = {"first": "Det", "second": "NonZero", "third": "Frobnicate"}
    for name, operator in nodes.items():
        value = g(operator, g("Relu", value), name=name)
    message = refusal(hone, "tune", save(g.model(value)))
    assert all(name in message and operator in message for name, operator in nodes.items())
    assert "Relu" not in message
    assert hone.json("jobs")["jobs"] == []


def test_weights_are_found_beside_the_model_wherever_the_command_runs(hone):
    model, problem = classifier()
    path = save_apart(model, Path("far/net.onnx"), "parts/weights é.bin")
    assert mismatch(run(hone, problem.inputs, "logits", path), problem.expected) is None


def test_a_constant_nodes_value_may_be_external_and_a_link_may_stay_inside(hone, folder):
    g, value = Graph(), numpy_helper.from_array(FOUR, "value")
    (folder / "real.bin").write_bytes(move_out(value, "./link.bin"))
    (folder / "link.bin").symlink_to("real.bin")
    model = g.model(g("Add", g.input("x", 4), g("Constant", value=value), output="y"))
    assert (run(hone, {"x": FOUR}, "y", save(model, folder / "m.onnx")) == 2 * FOUR).all()


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("absent.bin", "No such file"),
        ("../outside.bin", "inside the model's folder"),
        ("inner/../../outside.bin", "inside the model's folder"),
        ("{here}/outside.bin", "inside the model's folder"),
        ("link.bin", "leaves the model's folder"),
        ("up/outside.bin", "leaves the model's folder"),
        ("sibling.bin", "leaves the model's folder"),
        ("loop", "symbolic links"),
        ("inner", "not a regular file"),
        ("pipe", "not a regular file"),
        ("", "not a regular file"),
        ("huge.bin\0", "not a file's name"),
        ("huge.bin", "limit of 2000 MiB"),
    ],
)
def test_bad_external_data_is_refused_before_a_server_starts(fresh, folder, location, cause):
    for each in (folder / "inner", Path("model2")):
        each.mkdir()
    FOUR.tofile("model2/weights.bin")
    links = {"link.bin": "../outside.bin", "up": "..", "sibling.bin": "../model2/weights.bin"}
    for name, target in (links | {"loop": "loop"}).items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    os.truncate(write("model/huge.bin", ""), 1 << 31)
    message = refused(fresh, pointing_at(location.format(here=Path.cwd()), folder / "m.onnx"))
    assert cause in message and "m.onnx" in message
    assert not fresh.data.exists()


def test_a_subgraphs_external_data_is_confined_too(hone, folder):
    g, weight = Graph(), numpy_helper.from_array(FOUR, "weight")
    move_out(weight, "../outside.bin")
    branch = helper.make_graph([], "branch", [], [], [weight])
    chosen = g("If", g.input("c", dtype=bool), then_branch=branch, else_branch=branch)
    assert "model's folder" in refused(hone, save(g.model(chosen), folder / "m.onnx"))


def test_a_short_weight_file_is_named(hone, folder):
    FOUR[:3].tofile(folder / "short.bin")
    assert "short.bin" in refused(hone, pointing_at("short.bin", folder / "m.onnx"))


def test_a_model_past_a_farms_limit_is_refused_by_every_command(farm):
    user = farm.serve("--max-model=1M").client()
    os.truncate(write("big.onnx", ""), 2_000_000)
    for words in ("tune", "run", "bench", "export --name=k", "show --as=ir", "records export -o r"):
        assert "big.onnx has 2000000 bytes" in refusal(user, *words.split(), "big.onnx")


def test_a_model_past_the_limit_is_refused_unread(hone):
    os.truncate(write("huge.onnx", ""), 1 << 31)
    assert "limit of 2000 MiB" in refused(hone, "huge.onnx")
