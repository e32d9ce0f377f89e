"""Seeded random ONNX graphs of every element type and of ranks 0 to 7, on hard values.

A graph with free sizes is run at two ordinary sizes, and then with them at 2, 1 and 0.
"""

import random

import numpy as np
from onnx import TensorProto, helper

from support.grown_graphs import Grown, GrownGraph, Rejected

FLOATS = [np.float32] * 12 + [np.float64]
INTEGERS = [np.int64] * 3 + [np.int32] * 3 + [np.int8, np.uint8, np.int16]
FLOAT_FUNCTIONS = """Abs Neg Sign Floor Ceil Round Sqrt Exp Log Sin Cos Tanh Erf Sigmoid Relu
    Elu Selu LeakyRelu HardSigmoid HardSwish Softplus Softsign Gelu Mish Reciprocal Asinh Acosh
    Atanh Atan Sinh Cosh Asin Acos Tan""".split()  # noqa: SIM905
COORDINATES = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
COORDINATES += ["half_pixel_symmetric"]
EQUATIONS = {
    1: ["a->", "a,a->", "a,b->ab", "a,ab->b"],
    2: ["ab->ba", "ab,bc->ac", "ab,cb->ac", "ab,ab->a", "ab->b", "aa->a"],
    3: ["abc,acd->abd", "abc,cd->abd", "abc,adc->abd", "...c,cd->...d", "abc->ca"],
    4: ["abcd,abed->abce", "abcd,bd->ac", "a...d,de->a...e"],
}


def require(condition):
    if not condition:
        raise Rejected


def kind_of(value):
    return value.dtype.kind.replace("u", "i")


class MixedGraph(GrownGraph):
    def __init__(self, seed, has_free_sizes=None, steps=9, floats_only=False):
        self.random = random.Random(f"mixed {seed}")
        self.numbers = np.random.default_rng(seed)
        self.floats_only = floats_only
        if has_free_sizes is None:
            has_free_sizes = self.random.random() < 0.4
        self.free_sizes = [(5, 4), (7, 6), (2, 2), (1, 1), (0, self.random.choice([0, 3]))]
        self.free_sizes = self.free_sizes if has_free_sizes else self.free_sizes[:2]
        super().__init__(seed, len(self.free_sizes), required=2)
        rank = self.random.choice([1, 2, 3, 4, 4, 4] if floats_only else [*range(8), 2, 3, 4, 4, 4])
        shape = [
            self.random.choice([1, 2, 3, 4, 6] if rank < 5 else [1, 2, 3]) for _ in range(rank)
        ]
        for name in "nm" if has_free_sizes and rank else "":
            shape[self.random.randrange(rank)] = name
        self.new_input(shape, self.random.choice([np.float32, np.float32, self.any_type()]))
        for _ in range(12 * steps):
            if len(self.graph.nodes) < steps:
                self.attempt(self.step)

    # Operands

    def any_type(self):
        return np.float32 if self.floats_only else self.random.choice([*FLOATS, *INTEGERS, bool])

    def array(self, shape, dtype, style=None):
        """Ordinary numbers, or hard ones: whole, zero, far from zero, or at their type's ends."""
        style = self.random.random() if style is None else style
        if np.dtype(dtype).kind == "b":
            return np.asarray(self.numbers.random(shape) < 0.5)
        if np.dtype(dtype).kind == "f":
            array = self.numbers.standard_normal(shape)
            if style > 0.9:
                array = array * 10.0 ** self.numbers.uniform(-6, 4, shape)
            elif style > 0.8:
                array = np.round(array * 4) / 2 + 0.0
            elif style > 0.75:
                array = array * 1e-2 + 1000
            elif style > 0.7:
                array = array * 20
            return np.asarray(array, dtype)
        limits = np.iinfo(dtype)
        reach = 2**40 if style > 0.75 else 9
        low, high = max(limits.min, -reach), min(limits.max, reach)
        array = self.numbers.integers(low, high, shape, endpoint=True)
        if style > 0.9 and limits.bits < 32:
            array = np.where(self.numbers.random(shape) < 0.3, limits.min, array)
        return np.asarray(array, dtype)

    def new_input(self, shape, dtype):
        style = self.random.random()
        sizes = [dict(zip("nm", pair, strict=True)) for pair in self.free_sizes]
        return self.input(
            shape, [self.array([named.get(n, n) for n in shape], dtype, style) for named in sizes]
        )

    def axis(self, x, fixed=False):
        axes = [axis for axis in range(x.rank) if not fixed or x.is_fixed(axis)]
        require(axes)
        return self.random.choice(axes)

    def partner(self, x, dtype=None):
        """An earlier value, a new input or a constant that broadcasts to `x`."""
        dtype = x.dtype if dtype is None else dtype
        earlier = [v for v in self.values if v.dtype == dtype and v is not x and fits(v, x)]
        if earlier and self.random.random() < 0.5:
            return self.random.choice(earlier)
        shape = [
            n if x.is_fixed(axis) and self.random.random() < 0.5 else 1
            for axis, n in enumerate(x.shape)
        ][self.random.randint(0, x.rank) :]
        if len(self.inputs) < 3 and self.random.random() < 0.3:
            return self.new_input(shape, dtype)
        return self.array(shape, dtype)

    def indices(self, shape, size):
        """Distinct along the last axis, constant or an input, and negative or not."""
        require(size >= shape[-1] if shape else size)

        def draw():
            places = np.argsort(self.numbers.random((*shape[:-1], size)))
            places = places[..., : shape[-1]] if shape else places[0]
            return np.asarray(places - (size if is_negative else 0), np.int64)

        is_negative = self.random.random() < 0.3
        if self.floats_only or len(self.inputs) > 3 or self.random.random() < 0.5:
            return draw()
        return self.input(shape, [draw() for _ in self.free_sizes])

    def step(self):
        x = self.random.choice(self.values[-3:])
        makers = [self.function, self.arithmetic, self.arithmetic, self.affine, self.compare]
        makers += [self.select, self.cast, self.transpose, self.reshape, self.slice, self.pad]
        makers += [self.concatenate, self.repeat, self.reduce, self.accumulate]
        makers += [self.gather, self.scatter, self.resize, self.resize, self.einsum, self.multiply]
        makers += [self.convolve, self.convolve, self.pool, self.pool, self.normalize, self.logic]
        if not self.floats_only:
            makers += [self.loop, self.quantize, self.measure, self.cast, self.rank]
        self.random.choice(makers)(x)
        require(not self.floats_only or 1 <= self.values[-1].rank <= 4)

    # Elementwise

    def function(self, x):
        if self.random.random() < 0.15 and kind_of(x) != "b":
            low, high = np.sort(self.array([2], x.dtype))
            self.add("Clip", x, *self.random.choice([(low, high), (low,), (None, high)]))
        else:
            names = {"f": FLOAT_FUNCTIONS, "i": ["Abs", "Neg", "Sign", "BitwiseNot"], "b": ["Not"]}
            name = self.random.choice(names[kind_of(x)])
            # A GPU's own sine and cosine need be good to only 2^-11.
            require(not self.floats_only or name not in ("Sin", "Cos", "Tan"))
            self.add(name, x)

    def arithmetic(self, x):
        require(kind_of(x) != "b")
        operator = self.random.choice(["Add", "Sub", "Mul", "Div", "Min", "Max", "Mod", "Pow"])
        a, b = self.random.sample([x, self.partner(x)], 2)
        attributes = {}
        if operator == "Pow":
            require(kind_of(x) == "f")
            a, b = x, np.asarray(self.random.choice([2, 3, 0.5, -1, 1.5]), x.dtype)
        if operator in ("Div", "Mod") and kind_of(x) == "i":
            # Dividing the lowest integer by -1 traps, and so does dividing by 0.
            require(all(((each != 0) & (each != -1)).all() for each in arrays_of(b)))
        if operator == "Mod":
            attributes["fmod"] = int(kind_of(x) == "f" or self.random.random() < 0.5)
            # ONNX Runtime takes such integers through doubles.
            require(all((np.abs(each.astype(float)) < 2**53).all() for each in arrays_of(a, b)))
        self.add(operator, a, b, **attributes)

    def affine(self, x):
        """Scales and shifts in a row, which a converter likes to merge."""
        require(kind_of(x) == "f")
        centre = np.asarray(x.arrays[0].mean() if x.arrays[0].size else 0, x.dtype)
        x = self.add("Sub", x, centre)
        for operator in self.random.choices(["Mul", "Div", "Add"], k=self.random.randint(1, 2)):
            x = self.add(operator, x, np.asarray(self.random.choice([3, 0.01, 255, -0.7]), x.dtype))

    def compare(self, x):
        operator = self.random.choice(["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
        truth = self.add(operator, x, self.partner(x))
        if self.floats_only:
            self.add("Where", truth, x, self.partner(x))

    def logic(self, x):
        require(kind_of(x) != "f")
        operator = self.random.choice(["And", "Or", "Xor"])
        self.add(operator if x.dtype == bool else f"Bitwise{operator}", x, self.partner(x))

    def select(self, x):
        require(not self.floats_only)
        if x.dtype == bool:
            dtype = self.any_type()
            self.add("Where", x, self.partner(x, dtype), self.partner(x, dtype))
        else:
            self.add("Where", self.partner(x, bool), *self.random.sample([x, self.partner(x)], 2))

    def cast(self, x):
        dtype = np.dtype(self.any_type())
        if kind_of(x) == "f" and dtype.kind in "iu":
            limits = np.iinfo(dtype)
            require(all(((a > limits.min) & (a < limits.max)).all() for a in arrays_of(x)))
        self.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))

    def quantize(self, x):
        require(x.dtype == np.float32)
        axis = self.axis(x, fixed=True)
        shape = self.random.choice([(), (x.shape[axis],), (x.shape[axis],)])
        scales = np.asarray(self.numbers.uniform(0.01, 0.2, shape), np.float32)
        dtype = self.random.choice([np.int8, np.uint8])
        zero_points = np.asarray(self.numbers.integers(0, 100, shape), dtype)
        # Between two single scales LiteRT converts in integers, and may round a step differently.
        is_first = all(node.op_type != "QuantizeLinear" for node in self.graph.nodes)
        require(is_first or scales.size > 1)
        # Some runtimes multiply by the reciprocal, and some round a tie away from zero.
        along = [-1 if i == axis and shape else 1 for i in range(x.rank)]
        for steps in (array / scales.reshape(along) for array in arrays_of(x)):
            require((np.abs(steps % 1 - 0.5) > 1e-4).all())
            require((np.abs(steps) < 2**31).all())  # a limit of LiteRT, which the manual gives
        stored = self.add("QuantizeLinear", x, scales, zero_points, axis=axis)
        self.add("DequantizeLinear", stored, scales, zero_points, axis=axis)
        del self.values[-2]

    # Moving

    def transpose(self, x):
        require(x.rank > 1)
        self.add("Transpose", x, perm=self.random.sample(range(x.rank), x.rank))

    def reshape(self, x):
        choice = self.random.random()
        if choice < 0.4:
            self.add("Unsqueeze", x, [self.random.randint(0, x.rank)])
        elif choice < 0.6:
            axis = self.axis(x, fixed=True)
            require(x.shape[axis] == 1)
            self.add("Squeeze", x, [axis])
        elif choice < 0.8:
            self.add("Flatten", x, axis=self.random.randint(0, x.rank))
        else:
            self.add("Reshape", x, [0] * self.random.randint(0, max(x.rank - 1, 0)) + [-1])

    def slice(self, x):
        far = 2**63 - 1
        start, end, step = self.random.choice(
            [
                *[(1, far, 1), (0, -1, 1), (0, far, 2), (-1, far, 1), (0, 1, 1), (-3, far, 1)],
                *[(2, 4, 1), (1, -1, 1), (-1, -far, -1), (-4, -far, -1), (3, 0, -2), (-2, 0, -1)],
            ]
        )
        y = self.add("Slice", x, [start], [end], [self.axis(x)], [step])
        require(y.arrays[0].size)

    def pad(self, x):
        require(x.rank)
        mode = self.random.choice(["constant", "constant", "reflect", "edge", "wrap"])
        pads = [self.random.choice([0, 0, 0, 1, 2]) for _ in range(2 * x.rank)]
        fill = (
            self.array([], x.dtype) if mode == "constant" and self.random.random() < 0.5 else None
        )
        self.end_runs(x, lambda a: mode != "constant" and not a.size)
        self.add("Pad", x, pads, fill, mode=mode)

    def concatenate(self, x):
        axis = self.axis(x)
        others = [v for v in self.values if v.dtype == x.dtype and v.rank == x.rank]
        other = self.random.choice(others)
        require(fits(x, other, (axis,), exactly=True))
        self.add("Concat", x, other, axis=axis)

    def repeat(self, x):
        factors = [self.random.choice([1, 1, 2]) for _ in x.shape]
        if x.rank and self.random.random() < 0.5:
            self.add("Tile", x, factors)
        else:
            shape = [3 if n == 1 and x.is_fixed(axis) else 1 for axis, n in enumerate(x.shape)]
            self.add("Expand", x, [2, *shape])

    def measure(self, x):
        """A size as data."""
        size = self.add("Gather", self.add("Shape", x), self.axis(x))
        if self.random.random() < 0.5:
            self.add("Range", 0, size, 1)
        else:
            self.add("Add", x, self.add("Cast", size, to=helper.np_dtype_to_tensor_dtype(x.dtype)))

    def gather(self, x):
        axis = self.axis(x)
        size = x.shape[axis] if x.is_fixed(axis) else 2
        choice = self.random.random()
        self.end_runs(x, lambda a: a.shape[axis] < size or not a.size)
        if choice < 0.5:
            shape = self.random.choice([(), (2,), (2, 1)])
            self.add("Gather", x, self.indices(shape, size), axis=axis)
        elif choice < 0.75:
            shape = [n if x.is_fixed(i) else 1 for i, n in enumerate(x.shape)]
            shape[axis] = shape[-1] = 1
            self.add("GatherElements", x, self.indices(shape, size), axis=axis)
        else:
            self.add("GatherND", x, self.indices((3, 1), x.shape[0] if x.is_fixed(0) else 1))

    def scatter(self, x):
        require(x.rank and x.dtype != bool)
        self.end_runs(x, lambda a: not a.size)
        reduction = self.random.choice(["none", "none", "add", "mul", "max", "min"])
        if self.random.random() < 0.5:
            axis = self.axis(x, fixed=True)
            shape = [n if x.is_fixed(i) else 1 for i, n in enumerate(x.shape)]
            shape[axis] = shape[-1] = 1
            places = self.indices(shape, x.shape[axis])
            operands = x, places, self.array(shape, x.dtype)
            self.add("ScatterElements", *operands, axis=axis, reduction=reduction)
        else:
            require(all(x.is_fixed(axis) for axis in range(1, x.rank)))
            places = self.indices((2,), x.shape[0] if x.is_fixed(0) else 2)
            places = self.add("Unsqueeze", places, [1])
            updates = self.array([2, *x.shape[1:]], x.dtype)
            self.add("ScatterND", x, places, updates, reduction=reduction)

    # Along axes

    def end_runs(self, x, is_undefined):
        """Ends the runs on which the specification is silent, whatever ONNX Runtime does."""
        for run, array in enumerate(x.arrays):
            if array is not None and is_undefined(array):
                require(run >= self.required)
                self.is_alive[run] = False

    def require_small(self, x):
        """ONNX Runtime sums integers through doubles, or saturates."""
        require(kind_of(x) != "i" or all((np.abs(a * 1.0) < 2**20).all() for a in arrays_of(x)))

    def reduce(self, x):
        require(x.rank)
        names = ["Max", "Min", "Sum", "Sum", "Mean", "Prod", "L2", "LogSumExp"]
        name = self.random.choice(names if kind_of(x) == "f" else names[:4])
        axes = self.random.sample(range(x.rank), self.random.randint(1, min(x.rank, 3)))
        self.end_runs(x, lambda a: not a.size and (name != "Sum" or x.rank > len(axes)))
        if name == "Sum":
            self.require_small(x)
        self.add(f"Reduce{name}", x, axes, keepdims=self.random.randrange(2))

    def rank(self, x):
        axis = self.axis(x)
        self.end_runs(x, lambda a: not a.size)
        if self.random.random() < 0.5:
            count = self.random.randint(1, min(x.shape[axis], 3))
            self.add("TopK", x, [count], axis=axis, largest=self.random.randrange(2), outputs=2)
        else:
            flags = {name: self.random.randrange(2) for name in ("keepdims", "select_last_index")}
            self.add(self.random.choice(["ArgMax", "ArgMin"]), x, axis=axis, **flags)

    def accumulate(self, x):
        flags = {name: self.random.randrange(2) for name in ("exclusive", "reverse")}
        self.add("CumSum", x, self.axis(x), **flags)

    def normalize(self, x):
        require(kind_of(x) == "f" and x.rank)
        self.end_runs(x, lambda a: not a.size)
        choice = self.random.random()
        if choice < 0.4:
            self.add(self.random.choice(["Softmax", "LogSoftmax"]), x, axis=self.axis(x))
        elif choice < 0.6:
            require(x.is_fixed(-1))
            self.add("LayerNormalization", x, *self.vectors(x, -1, 2))
        elif choice < 0.8:
            require(x.rank > 2 and x.is_fixed(1))
            for array in arrays_of(x):  # ONNX Runtime's own formula cancels for a large mean
                rows = array.reshape(np.prod(array.shape[:2]), np.prod(array.shape[2:]))
                require(not rows.size or (np.abs(rows.mean(1)) < 20 * rows.std(1) + 0.1).all())
            self.add("InstanceNormalization", x, *self.vectors(x, 1, 2))
        else:
            require(x.rank > 1 and x.is_fixed(1))
            self.add("BatchNormalization", x, *self.vectors(x, 1, 4))

    def vectors(self, x, axis, count):
        return self.numbers.uniform(0.5, 1.5, (count, x.shape[axis])).astype(x.dtype)

    def multiply(self, x):
        require(x.rank and x.is_fixed(-1) and kind_of(x) != "b")
        self.end_runs(x, lambda a: not a.size and x.rank > 2)
        self.require_small(x)
        y = self.add("MatMul", x, self.array([x.shape[-1], 3], x.dtype, 0))
        if self.random.random() < 0.5:
            self.add("Add", y, self.array([3], x.dtype, 0))

    def einsum(self, x):
        require(x.rank in EQUATIONS and kind_of(x) != "b")
        self.end_runs(x, lambda a: not a.size)
        self.require_small(x)
        equation = self.random.choice(EQUATIONS[x.rank])
        first, *others = equation.split("->")[0].split(",")
        first = first.replace("...", "." * (x.rank + 3 - len(first)))
        axes = {label: axis for axis, label in enumerate(first)}
        operands = [x]
        for term in others:
            if all(x.is_fixed(axes[label]) for label in term if label in axes):
                shape = [x.shape[axes[label]] if label in axes else 3 for label in term]
                operands.append(self.array(shape, x.dtype, 0))
            else:
                require(len(term) == x.rank)
                operands.append(x)
        self.add("Einsum", *operands, equation=equation)

    # Images

    def window(self, x):
        require(x.dtype == np.float32 and 3 <= x.rank <= 5)
        kernel = [self.random.randint(1, 3) for _ in x.shape[2:]]
        pads = [self.random.randrange(size) for size in kernel * 2]
        reach = [k - pads[i] - pads[i + len(kernel)] for i, k in enumerate(kernel)]
        self.end_runs(x, lambda a: not a.size or (np.array(a.shape[2:]) < reach).any())
        strides = [self.random.choice([1, 1, 2]) for _ in kernel]
        return {"kernel_shape": kernel, "strides": strides, "pads": pads}

    def convolve(self, x):
        attributes = self.window(x)
        require(x.is_fixed(1))
        groups = self.random.choice([1, 1, x.shape[1]])
        count = groups * self.random.randint(1, 3)
        operator = self.random.choice(["Conv", "Conv", "Conv", "ConvTranspose"])
        channels = [count, x.shape[1] // groups]
        if operator == "ConvTranspose":
            channels = [x.shape[1], count // groups]
        weights = self.array([*channels, *attributes["kernel_shape"]], x.dtype, 0)
        self.add(operator, x, weights, self.array([count], x.dtype, 0), group=groups, **attributes)

    def pool(self, x):
        attributes = self.window(x)
        if self.random.random() < 0.5:
            self.add("MaxPool", x, **attributes)
        else:
            self.add("AveragePool", x, count_include_pad=self.random.randrange(2), **attributes)

    def resize(self, x):
        require(x.rank in (3, 4, 5) and x.dtype == np.float32)
        self.end_runs(x, lambda a: not a.size)
        mode = self.random.choice(["nearest", "nearest", "linear", "linear", "cubic"])
        attributes = {
            "mode": mode,
            "coordinate_transformation_mode": self.random.choice(COORDINATES),
        }
        if mode == "nearest":
            roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
            attributes["nearest_mode"] = self.random.choice(roundings)
        else:
            attributes["antialias"] = int(self.random.random() < 0.2)
            attributes["exclude_outside"] = int(mode == "cubic" and self.random.random() < 0.3)
        if self.random.random() < 0.5:
            scales = [1.0, 1.0] + [self.random.choice([0.5, 1.5, 2.0, 3.0]) for _ in x.shape[2:]]
            self.end_runs(x, lambda a: (np.array(a.shape) * scales < 1).any())
            self.add("Resize", x, None, scales, **attributes)
        else:
            # There ONNX Runtime lets the rounding of its own scale decide between two pixels.
            require(
                (mode, attributes["coordinate_transformation_mode"])
                != ("nearest", "half_pixel_symmetric")
            )
            sizes = [self.random.randint(1, 7) for _ in x.shape[2:]]
            self.add("Resize", x, None, None, sizes, axes=list(range(2, x.rank)), **attributes)

    def loop(self, x):
        """Each round scales the value and adds the round's number."""
        require(kind_of(x) != "b")
        element = helper.np_dtype_to_tensor_dtype(x.dtype)
        stem = f"body{len(self.graph.nodes)}_"
        index, going, before, step, scaled, after, goes_on, factor = (stem + c for c in "abcdefgh")
        body = helper.make_graph(
            [
                helper.make_node("Cast", [index], [step], to=element),
                helper.make_node("Mul", [before, factor], [scaled]),
                helper.make_node(self.random.choice(["Add", "Max"]), [scaled, step], [after]),
                helper.make_node("Identity", [going], [goes_on]),
            ],
            stem,
            [
                helper.make_tensor_value_info(index, TensorProto.INT64, []),
                helper.make_tensor_value_info(going, TensorProto.BOOL, []),
                helper.make_tensor_value_info(before, element, None),
            ],
            [
                helper.make_tensor_value_info(goes_on, TensorProto.BOOL, []),
                helper.make_tensor_value_info(after, element, None),
            ],
            [helper.make_tensor(factor, element, [], [0.5 if kind_of(x) == "f" else 2])],
        )
        counts = [np.asarray(self.random.randrange(4), np.int64) for _ in self.free_sizes]
        count = self.input([], counts) if self.random.random() < 0.7 else np.asarray(3)
        self.add("Loop", count, np.asarray(True), x, body=body)
        if isinstance(count, Grown):
            del self.values[-2]


def arrays_of(*operands):
    lists = [each.arrays if isinstance(each, Grown) else [each] for each in operands]
    return [array for arrays in lists for array in arrays if array is not None]


def fits(value, x, but=(), exactly=False):
    """Whether `value` broadcasts to `x` in every run, without a free size standing in for 1."""
    if value.rank > x.rank:
        return False
    for axis in range(-value.rank, 0):
        is_unit = not exactly and value.shape[axis] == 1 and value.is_fixed(axis)
        pairs = zip(value.arrays, x.arrays, strict=True)
        differs = any(
            a.shape[axis] != b.shape[axis] for a, b in pairs if not (a is None or b is None)
        )
        if differs and not is_unit and axis + x.rank not in but:
            return False
    return True
