"""ONNX graphs that grow a node at a time, with ONNX Runtime computing each node as it is added.

So the graph knows every value at every size, and needs no shape rules of its own. A node is kept
only if the runtime accepts it and any sound runtime must agree on its result. For that each value
has two shadows, whose roundings are moved in opposite directions: a node that makes them drift
apart, at a tie or by cancelling, is dropped again.
"""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from support.measure import error
from support.onnx_models import OnnxGraph

MOST_ELEMENTS = 6000
MOST_DRIFT = 3e-5
ROUNDING = 5e-7
# Their results are the same in every runtime, to the last bit.
EXACT = {
    *("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Relu", "Clip", "Min", "Max", "Where", "Mod"),
    *("Reshape", "Transpose", "Slice", "Concat", "Split", "Expand", "Tile", "Pad", "Squeeze"),
    *("Unsqueeze", "Flatten", "Gather", "GatherElements", "GatherND", "TopK", "MaxPool", "Cast"),
    *("ReduceMax", "ReduceMin", "OneHot", "Trilu", "DepthToSpace", "SpaceToDepth"),
}
# Fast kernels give these to the last place of 1, however small the result.
BOUNDED = {"Sigmoid", "Tanh", "Erf", "Gelu", "Elu", "Sin", "Cos", "Log", "LogSoftmax", "Mish"}
BOUNDED |= {"HardSwish", "HardSigmoid", "Selu", "Acosh"}
# Their terms may cancel.
SUMS = {"Conv", "ConvTranspose", "MatMul", "Einsum", "ReduceSum", "ReduceMean", "CumSum", "Loop"}
SUMS |= {"AveragePool", "Resize", "LayerNormalization", "InstanceNormalization"}
SUMS |= {"BatchNormalization"}


@dataclass
class Grown:
    """A value: an array for each run, and its two shadows. A run that has failed has None."""

    name: str
    arrays: list
    shadows: tuple[list, list]

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def shape(self):
        return self.arrays[0].shape

    @property
    def rank(self):
        return len(self.shape)

    def plain_array(self, run):
        """ONNX Runtime gives int64 as C's long long, which LiteRT doesn't know."""
        return self.arrays[run].astype(self.dtype.name)

    def is_fixed(self, axis):
        return len({a.shape[axis] for a in self.arrays if a is not None}) == 1


class Rejected(Exception):
    """The node doesn't fit its operands, or runtimes may differ on it."""


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class GrownGraph:
    """The first `required` runs must succeed. Any other ends at the first node that refuses it."""

    def __init__(self, seed, runs, required):
        self.graph = OnnxGraph(seed, opset=21)
        self.noise = np.random.default_rng(seed)
        self.required = required
        self.is_alive = [True] * runs
        self.inputs, self.values, self.used = [], [], set()

    def input(self, shape, arrays):
        value = Grown(self.graph.input(*shape, value=arrays[0]), arrays, (arrays, arrays))
        self.inputs.append(value)
        self.values.append(value)
        return value

    def attempt(self, grow):
        """Call `grow`, and undo what it has added if it is rejected."""
        lists = self.graph.nodes, self.graph.initializers, self.graph.inputs, self.inputs
        lengths = [len(each) for each in (*lists, self.values)]
        used, is_alive = set(self.used), list(self.is_alive)
        try:
            grow()
        except Rejected:
            for each, length in zip((*lists, self.values), lengths, strict=True):
                del each[length:]
            self.used, self.is_alive = used, is_alive

    def add(self, operator, *operands, outputs=1, **attributes):
        """An operand is a value, a constant or None. Returns the result, or a list of several."""
        first_constant = len(self.graph.initializers)
        names = [each.name if isinstance(each, Grown) else each for each in operands]
        self.graph.add(operator, *names, outputs=outputs, **attributes)
        given = {each.name: each for each in operands if isinstance(each, Grown)}
        node = self.graph.nodes[-1]
        session = self.session_for(node, given, self.graph.initializers[first_constant:])
        results = [Grown(name, [], ([], [])) for name in node.output]
        for run in range(len(self.is_alive)):
            for value, arrays in zip(results, self.compute(session, node, given, run), strict=True):
                for kept, array in zip((value.arrays, *value.shadows), arrays, strict=True):
                    kept.append(array)
        self.used.update(given)
        self.values += results
        return results[0] if outputs == 1 else results

    def session_for(self, node, given, constants):
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), [None] * value.rank
            )
            for name, value in given.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = helper.make_graph([node], "one", inputs, results, constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        try:
            return session_of(model)
        except Exception as refusal:
            raise Rejected from refusal

    def compute(self, session, node, given, run):
        """For each result, its array and those of its shadows."""
        try:
            if not self.is_alive[run]:
                raise Rejected
            exact = session.run(None, {name: v.arrays[run] for name, v in given.items()})
            seed = self.noise.integers(1 << 30)
            shadows = [self.shadow(session, node, given, run, side, seed) for side in (0, 1)]
            for arrays in zip(exact, *shadows, strict=True):
                require_agreement(*arrays)
            return list(zip(exact, *shadows, strict=True))
        except Exception as refusal:
            if run < self.required:
                raise Rejected from refusal
            self.is_alive[run] = False
            return [(None, None, None)] * len(node.output)

    def shadow(self, session, node, given, run, side, seed):
        random = np.random.default_rng(seed)

        def moved(array, floor=0.0):
            if array.dtype.kind != "f":
                return array
            amounts = random.choice([-1.0, -0.6, 0.6, 1.0], array.shape) * (1, -1)[side] * ROUNDING
            return np.asarray(array + amounts * (np.abs(array) + floor), array.dtype)

        feeds = {name: value.shadows[side][run] for name, value in given.items()}
        if node.op_type in SUMS:
            feeds = {name: moved(array) for name, array in feeds.items()}
        results = session.run(None, feeds)
        if node.op_type in EXACT:
            return results
        return [moved(array, float(node.op_type in BOUNDED)) for array in results]

    def outputs(self):
        inputs = {value.name for value in self.inputs}
        return [value for value in self.values if value.name not in self.used | inputs]

    def save(self, path):
        model = self.graph.model(*(value.name for value in self.outputs()))
        for declared, value in zip(model.graph.output, self.outputs(), strict=True):
            element = helper.np_dtype_to_tensor_dtype(value.dtype)
            declared.CopyFrom(
                helper.make_tensor_value_info(value.name, element, [None] * value.rank)
            )
        onnx.save(model, path)
        return path

    def runs(self):
        """The inputs and the outputs of each run that has survived."""
        return [
            tuple(
                {v.name: v.plain_array(run) for v in side} for side in (self.inputs, self.outputs())
            )
            for run, is_alive in enumerate(self.is_alive)
            if is_alive
        ]


def require_agreement(array, *shadows):
    if array.size > MOST_ELEMENTS or array.ndim > 7:
        raise Rejected
    if array.dtype.kind == "f":
        # Runtimes flush the smallest floats to zero, and differ on what follows a NaN.
        magnitudes = np.abs(array[array != 0])
        if not ((magnitudes > 1e-30) & (magnitudes < 1e30)).all():
            raise Rejected
    for shadow in shadows:
        drifts = shadow.shape != array.shape or (
            error(shadow, array) > MOST_DRIFT
            if array.dtype.kind == "f"
            else (shadow != array).any()
        )
        if drifts:
            raise Rejected
