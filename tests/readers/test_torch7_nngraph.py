"""Graphs as nngraph stores them, against the same cell in PyTorch."""

import numpy as np
import pytest
from outcomes import assert_gives, assert_survives_damage, graph_of, noise, refusal
from t7_files import Lua, nn, write

from nnetgen.ir import evaluate

torch = pytest.importorskip("torch")

UNITS = 4


class Graph:
    """Links nodes as nngraph's node.lua and gmodule.lua do."""

    def __init__(self, inputs):
        self.nodes = []
        self.first = self.add(None)
        self.inputs = [self.add(nn("Identity"), x) for x in self.split(self.first, inputs)]

    def add(self, module, *sources, **data):
        data |= {"mapindex": list(sources)} | ({"module": module} if module else {})
        self.nodes.append(Lua("nngraph.Node", data=data, children=[], id=len(self.nodes) + 1))
        return data

    def split(self, source, count):
        whole = self.add(None, source, nSplitOutputs=count)
        return [self.add(None, whole, selectindex=n + 1) for n in range(count)]

    def module(self, *outputs):
        ends = {"innode": self.first, "outnode": self.add(None, *outputs)}
        ends = {key: Lua("nngraph.Node", data=data) for key, data in ends.items()}
        return nn("gModule", forwardnodes=self.nodes, nInputs=len(self.inputs), **ends)


def linear(weight, bias):
    return nn("Linear", weight=weight.detach().numpy(), bias=bias.detach().numpy())


def lstm_graph(cell, first):
    """It takes x, c and h, and gives c, h and log-probabilities, as a character model does."""
    graph = Graph(3)
    add, (x, c, h) = graph.add, graph.inputs
    x = add(first, x) if first else x
    terms = (
        add(linear(cell.weight_ih, cell.bias_ih), x),
        add(linear(cell.weight_hh, cell.bias_hh), h),
    )
    rows = add(nn("Reshape", size=np.array([4, UNITS])), add(nn("CAddTable"), *terms))
    parts = graph.split(add(nn("SplitTable", dimension=2), rows), 4)
    i, f, g, o = map(add, map(nn, ("Sigmoid", "Sigmoid", "Tanh", "Sigmoid")), parts)
    c = add(nn("CAddTable"), add(nn("CMulTable"), f, c), add(nn("CMulTable"), i, g))
    h = add(nn("CMulTable"), o, add(nn("Tanh"), c))
    return graph.module(c, h, add(nn("LogSoftMax"), add(nn("Dropout", p=0.5, v2=True), h)))


@pytest.mark.parametrize("ascii", [False, True])
def test_the_core_of_a_captioning_model_with_its_state_as_ports(tmp_path, ascii):
    cell, table = torch.nn.LSTMCell(3, UNITS), noise(5, 3)
    parts = {"core": lstm_graph(cell, None), "lookup_table": nn("LookupTable", weight=table)}
    protos = {"cnn": nn("Sequential", nn("ReLU")), "lm": nn("LanguageModel", **parts)}
    path = write(tmp_path / "model.t7", {"protos": protos, "iter": 7}, ascii)
    assert "protos.lm.core (nn.gModule)" in refusal(path)
    inputs = [noise(1, 3), noise(1, UNITS, seed=1), noise(1, UNITS, seed=2)]
    x, c, h = map(torch.tensor, inputs)
    h, c = (y.detach() for y in cell(x, (h, c)))
    assert_gives(path, inputs, [c, h, h.log_softmax(1)], key="protos.lm.core")
    shapes = {"": (2,)}
    assert_gives(path, [[1, 5]], [table[[0, 4]]], key="protos.lm.lookup_table", input_shapes=shapes)


def test_a_character_model_keeps_its_state(tmp_path):
    cell, first = torch.nn.LSTMCell(5, UNITS), Lua("OneHot", outputSize=5, output=np.zeros(0))
    path = write(tmp_path / "model.t7", {"protos": {"rnn": lstm_graph(cell, first)}})
    options = {"states": {"output": "input_1", "output_1": "input_2"}}
    graph, states, theirs = graph_of(path, **options), {}, None
    assert [port.integer for port in graph.inputs] == [True]
    for character in (1, 5, 2, 2, 4):
        theirs = cell(torch.eye(5)[None, character - 1], theirs)
        (y,) = evaluate(graph, [[character]], states=states)
        np.testing.assert_allclose(y, theirs[0].log_softmax(1).detach(), atol=1e-6)
    assert_survives_damage(path, 200, **options)
