"""Random operators: drawn by the target where it can, and otherwise fed through an input."""

import numpy as np
import pytest

from support.generated_c import run_c
from support.measure import assert_close
from support.noise import assert_distributed_alike
from support.onnx_models import OnnxGraph
from support.program import convert, nnferry, report
from support.runtimes import run_file

COUNT = 20000
DRAWS = {
    "normal": lambda g, x: g.Add(
        x, g.RandomNormal(shape=[1, COUNT], mean=2.0, scale=3.0, seed=5.0)
    ),
    "uniform": lambda g, x: g.Add(x, g.RandomUniform(shape=[1, COUNT], low=-2.0, high=5.0)),
    "like": lambda g, x: g.Mul(g.RandomNormalLike(x), g.RandomUniformLike(x)),
    "two alike": lambda g, x: g.Sub(g.RandomNormalLike(x), g.RandomNormalLike(x)),
    "classes": lambda g, x: g.Multinomial(
        g.Add(g.ReduceMax(x), [[0.0, 1.0, -1.0]]), sample_size=COUNT
    ),
}


@pytest.mark.parametrize("ending", ["onnx", "tflite", "mlpackage", "nnf"])
@pytest.mark.parametrize("name", DRAWS)
def test_drawn_by_the_target(name, ending, tmp_path):
    graph = OnnxGraph()
    source = graph.save(tmp_path / "a.onnx", DRAWS[name](graph, graph.input(1, COUNT)))
    said = report("convert", source, "-o", tmp_path / f"m.{ending}")
    assert said["verification"]["status"] == "passed"
    (got,), (wanted,) = (
        run_file(path, graph.feeds).values() for path in (tmp_path / f"m.{ending}", source)
    )
    assert_distributed_alike(got, wanted)


def test_bernoulli_gives_ones_with_its_chance(tmp_path):
    graph = OnnxGraph()
    chances = np.repeat(np.float32([[0], [0.2], [1]]), COUNT, 1)
    source = graph.save(tmp_path / "a.onnx", graph.Bernoulli(graph.input(value=chances)))
    (got,) = run_file(convert(source, tmp_path / "m.tflite"), graph.feeds).values()
    assert got.mean(1) == pytest.approx([0, 0.2, 1], abs=0.02)


def noisy(path, *shape):
    graph = OnnxGraph()
    x = graph.input(*shape, value=np.float32([[1, 2, 3, 4, 5]]))
    return graph.save(path, graph.Add(x, graph.RandomNormalLike(x, scale=2.0))), graph.feeds


def test_c_takes_its_noise_as_an_input(tmp_path):
    source, feeds = noisy(tmp_path / "a.onnx", 1, 5)
    said = nnferry("convert", source, "-o", tmp_path / "m.c")
    assert "the input 'noise'" in said.stdout + said.stderr
    noise = np.float32([[0.5, -1, 0, 2, 1]])
    assert_close(run_c(tmp_path / "m.c", feeds | {"noise": noise}), [feeds["x"] + 2 * noise])


@pytest.mark.parametrize("ending", ["onnx", "tflite"])
def test_noise_of_a_free_size_may_have_any_length(ending, tmp_path):
    source, feeds = noisy(tmp_path / "a.onnx", 1, "n")
    path = convert(source, tmp_path / f"m.{ending}", "--noise", "input")
    for noise in (np.float32([[1, -1]]), np.arange(9, dtype=np.float32)[None]):
        assert_close(
            run_file(path, feeds | {"noise": noise}), [feeds["x"] + 2 * np.resize(noise, (1, 5))]
        )
