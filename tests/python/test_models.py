"""ONNX models."""

import os

import numpy as np
import pytest

import hone
from harness.onnx_graph import Graph, move_out, save
from harness.references import mismatch
from harness.small_models import classifier, encoder, pointing_at, save_apart
from onnx import helper, numpy_helper

FOUR = np.arange(4, dtype=np.float32)


@pytest.fixture(scope="module")
def loaded():
    model, problem = encoder()
    return hone.load(model.SerializeToString(), dims={"tokens": 7}), problem


def test_a_model_with_external_data_is_tuned_and_loaded(tmp_path):
    model, problem = classifier(2)
    path, dims = save_apart(model, tmp_path / "net.onnx", "parts/weights.bin"), {"batch": 2}
    summary = hone.tune(path, dims=dims, trials=4)
    net = hone.load(tmp_path / "net.onnx", dims=dims, require_tuned=True)
    assert net.source == "record" and net.constants == []
    assert mismatch(net(problem.inputs["image"]), problem.expected) is None
    with hone.Client() as client:
        assert client.best(path, dims=dims).id == summary.record
        assert summary.record in [record.id for record in client.records(path, dims=dims)]


def test_inputs_go_in_order_or_by_name(loaded):
    net, problem = loaded
    ids, mask = problem.inputs.values()
    hidden = net(ids, mask)
    assert mismatch(hidden, problem.expected) is None
    assert (net(mask=mask, ids=ids) == hidden).all()
    assert (net(ids, mask=mask, out=np.empty_like(hidden)) == hidden).all()


@pytest.mark.parametrize(
    ("count", "names"), [(0, ["ids"]), (1, ["ids"]), (2, ["mask"]), (1, ["mask", "x"]), (3, [])]
)
def test_a_missing_doubled_or_unknown_input_is_refused(loaded, count, names):
    with pytest.raises(hone.InputError, match=r"takes the inputs \(ids, mask\)"):
        loaded[0](*[FOUR] * count, **dict.fromkeys(names, FOUR))


def test_any_name_is_a_keyword_and_outputs_come_in_order():
    g = Graph()
    a, b = g.input("input.1", 4), g.input("self", 4)
    net = hone.load(g.model(g("Sub", a, b), g("Mul", a, b)).SerializeToString())
    difference, product = net(**{b: FOUR, a: 3 * FOUR})
    assert (difference == 2 * FOUR).all() and (product == 3 * FOUR**2).all()


def test_mistakes_name_their_cause(tmp_path):
    whole = classifier()[0].SerializeToString()
    apart = pointing_at("weights.bin", tmp_path / "apart.onnx")
    for source, options, cause in [
        (whole, {}, "batch"),
        (whole[:300], {}, "<model>"),
        (b"", {}, "<model>"),
        (whole, {"kernel": "k0"}, "kernel="),
        (tmp_path / "absent.onnx", {}, "absent.onnx: No such file"),
        (apart, {}, "weights.bin.*No such file"),
        ((tmp_path / "apart.onnx").read_bytes(), {}, "give the model's path"),
    ]:
        with pytest.raises(hone.InputError, match=cause):
            hone.load(source, **options)


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("../outside.bin", "inside the model's folder"),
        ("{here}/outside.bin", "inside the model's folder"),
        ("up/outside.bin", "leaves the model's folder"),
        ("loop", "symbolic links"),
        ("pipe", "not a regular file"),
        ("huge.bin\0", "not a file's name"),
        ("huge.bin", "limit of 2000 MiB"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, location, cause):
    FOUR.tofile(tmp_path / "outside.bin")
    (folder := tmp_path / "model").mkdir()
    (folder / "up").symlink_to("..")
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    with (folder / "huge.bin").open("wb") as huge:
        huge.truncate(1 << 31)
    with pytest.raises(hone.InputError, match=cause):
        hone.load(pointing_at(location.format(here=tmp_path), folder / "m.onnx"))


def test_external_data_is_found_in_the_attributes_of_a_subgraphs_nodes(tmp_path):
    g, value = Graph(), numpy_helper.from_array(FOUR, "value")
    move_out(value, "deep.bin")
    branch = helper.make_graph([helper.make_node("Constant", [], ["y"], value=value)], "b", [], [])
    chosen = g("If", g.input("c", dtype=bool), then_branch=branch, else_branch=branch)
    with pytest.raises(hone.InputError, match=r"deep\.bin.*No such file"):
        hone.load(save(g.model(chosen), tmp_path / "m.onnx"))
