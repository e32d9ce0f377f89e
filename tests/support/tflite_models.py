"""Small TFLite and Circle models, made with their own schema's classes. A method in capitals adds
the builtin of that name, and keywords are its options under the schema's names:

graph = TfliteGraph()
y = graph.MAX_POOL_2D(graph.input(1, 6, 7, 2), filter_height=2, filter_width=3, stride_h=2, ...)
graph.save(tmp_path / "m.tflite", y)
"""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np

from support.program import ROOT

SOURCES = ROOT / "src" / "formats" / "tflite"
ROW = re.compile(r"^BUILTIN\((\w+), (-?\d+), (\w+)\)", re.MULTILINE)
BUILTINS = {
    name: (int(code), options)
    for name, code, options in ROW.findall((SOURCES / "builtins.def").read_text())
}
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


def litert_schema() -> Any:
    from ai_edge_litert import schema_py_generated

    return schema_py_generated


def circle_schema() -> Any:
    from circle_schema import circle

    return circle


def camel_case(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)


@dataclass(frozen=True)
class Kind:
    """An element, with scales and zero points if it is quantized."""

    dtype: str
    scale: Any = None
    zero_point: Any = 0
    axis: int = 0


@dataclass(frozen=True)
class Tensor:
    index: int
    kind: Kind


@dataclass(frozen=True)
class Resource:
    """A resource variable, as one subgraph has it."""

    handle: Tensor
    kind: Kind | str
    shape: tuple[int, ...]


class TfliteGraph:
    """One subgraph. The runtime works out the shapes of results, so they are left empty."""

    def __init__(self, seed: int = 0, schema: Any = None, outer: "TfliteGraph | None" = None):
        self.schema = outer.schema if outer else schema or litert_schema()
        self.random = outer.random if outer else np.random.default_rng(seed)
        self.model = outer.model if outer else self.new_model()
        self.index = len(self.model.subgraphs)
        self.subgraph = self.make("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.model.subgraphs.append(self.subgraph)
        self.feeds: dict[str, np.ndarray] = {}

    def make(self, table: str, **fields: Any) -> Any:
        owner = self.schema if hasattr(self.schema, f"{table}T") else getattr(self.schema, table)
        made = getattr(owner, f"{table}T")()
        for name, value in fields.items():
            assert hasattr(made, camel_case(name)), f"{table} has no {name}"
            setattr(made, camel_case(name), value)
        return made

    def code(self, enumeration: str, name: str) -> int:
        names = getattr(self.schema, enumeration)
        return getattr(getattr(names, enumeration, names), name)

    def new_model(self) -> Any:
        buffers = [self.make("Buffer")]
        return self.make("Model", version=3, subgraphs=[], operator_codes=[], buffers=buffers)

    def buffer(self, data: bytes) -> int:
        self.model.buffers.append(self.make("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, kind: Kind | str, shape: Any = (), name: str = "", **fields: Any) -> Tensor:
        kind = Kind(kind) if isinstance(kind, str) else kind
        index = len(self.subgraph.tensors)
        if kind.scale is not None:
            scales = np.atleast_1d(np.float32(kind.scale))
            fields["quantization"] = self.make(
                "QuantizationParameters",
                scale=scales,
                zero_point=np.broadcast_to(np.int64(kind.zero_point), scales.shape).copy(),
                quantized_dimension=kind.axis,
            )
        fields["type"] = self.code("TensorType", kind.dtype.upper())
        name = name or f"t{self.index}_{index}"
        self.subgraph.tensors.append(self.make("Tensor", name=name, shape=list(shape), **fields))
        return Tensor(index, kind)

    def numbers(self, shape: Any, kind: Kind | str) -> np.ndarray:
        dtype = np.dtype(kind if isinstance(kind, str) else kind.dtype)
        if dtype.kind == "f":
            return np.asarray(self.random.standard_normal(shape), dtype)
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        low, high = (-20, 20) if dtype.itemsize > 2 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.asarray(self.random.integers(low + 1, high, shape), dtype)

    def input(self, *shape: int, kind: Kind | str = "float32", value: Any = None, free: Any = ()):
        """Random numbers, unless a value is given. `free` are the axes whose size may change."""
        value = self.numbers(shape, kind) if value is None else narrowed(value)
        name = f"x{len(self.feeds) or ''}"
        self.feeds[name] = value
        sizes = [1 if axis in free else size for axis, size in enumerate(value.shape)]
        signature = [-1 if axis in free else size for axis, size in enumerate(value.shape)]
        kind = str(value.dtype) if isinstance(kind, str) else kind
        tensor = self.tensor(kind, sizes, name, shape_signature=signature if free else None)
        self.subgraph.inputs.append(tensor.index)
        return tensor

    def constant(self, value: Any, kind: Kind | None = None) -> Tensor:
        value = narrowed(value)
        return self.tensor(
            kind or str(value.dtype), value.shape, buffer=self.buffer(value.tobytes())
        )

    def weight(self, *shape: int, kind: Kind | None = None) -> Tensor:
        if kind:
            return self.constant(self.numbers(shape, kind), kind)
        return self.constant(self.numbers(shape, "float32") / np.float32(np.sqrt(shape[-1])))

    def variable(self, *shape: int, kind: Kind | str = "float32") -> Tensor:
        return self.tensor(kind, shape, is_variable=True)

    def handle(self, name: str) -> Tensor:
        return self.VAR_HANDLE(out="resource", container="", shared_name=name)

    def resource(self, name: str, initial: np.ndarray, kind: Kind | None = None) -> Resource:
        """The model's one initializing subgraph gives it its first value."""
        shared = vars(self.model)
        if "initializer" not in shared:
            shared["initializer"] = TfliteGraph(outer=self)
        first = shared["initializer"]
        if not any(operator.outputs == [] for operator in self.subgraph.operators):
            self.CALL_ONCE(out=[], init_subgraph_index=first.index)
        if name not in first.feeds:
            first.feeds[name] = initial
            first.ASSIGN_VARIABLE(first.handle(name), first.constant(initial, kind), out=[])
        return Resource(self.handle(name), kind or str(initial.dtype), initial.shape)

    def read(self, resource: Resource) -> Tensor:
        return self.READ_VARIABLE(resource.handle, out=self.tensor(resource.kind, resource.shape))

    def assign(self, resource: Resource, value: Tensor) -> None:
        self.ASSIGN_VARIABLE(resource.handle, value, out=[])

    def sign(self, key: str, inputs: list[str], outputs: list[str]) -> None:
        """Makes the finished subgraph a signature, with these names for its tensors."""

        def aliases(names: list[str], indices: list[int]) -> list[Any]:
            pairs = zip(names, indices, strict=True)
            return [self.make("TensorMap", name=name, tensor_index=index) for name, index in pairs]

        signature = self.make(
            "SignatureDef",
            signature_key=key,
            subgraph_index=self.index,
            inputs=aliases(inputs, self.subgraph.inputs),
            outputs=aliases(outputs, self.subgraph.outputs),
        )
        self.model.signatureDefs = [*(self.model.signatureDefs or []), signature]

    def add(self, builtin: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        """An input is a tensor, None if absent, or a constant. `out` is the result's kind or
        tensor, or a list of them; by default the kind of the first input."""
        operands = [
            given if given is None or isinstance(given, Tensor) else self.constant(given)
            for given in inputs
        ]
        kinds = out if isinstance(out, list) else [out or operands[0].kind]
        results = [kind if isinstance(kind, Tensor) else self.tensor(kind) for kind in kinds]
        code = self.code("BuiltinOperator", builtin)
        self.model.operatorCodes.append(
            self.make("OperatorCode", builtin_code=code, deprecated_builtin_code=min(code, 127))
        )
        self.model.operatorCodes[-1].version = 2 if builtin == "BROADCAST_TO" else 1
        operator = self.make(
            "Operator",
            opcode_index=len(self.model.operatorCodes) - 1,
            inputs=[-1 if operand is None else operand.index for operand in operands],
            outputs=[result.index for result in results],
        )
        if (table := BUILTINS[builtin][1]) != "None":
            operator.builtinOptionsType = self.code("BuiltinOptions", f"{table}Options")
            operator.builtinOptions = self.make(f"{table}Options", **options)
        self.subgraph.operators.append(operator)
        return results if isinstance(out, list) else results[0]

    def custom(self, name: str, options: bytes, *inputs: Any, out: Any = None) -> Any:
        results = self.add("CUSTOM", *inputs, out=out)
        self.model.operatorCodes[-1].customCode = name
        self.subgraph.operators[-1].customOptions = np.frombuffer(options, np.uint8)
        return results

    def __getattr__(self, builtin: str) -> Any:
        if builtin not in BUILTINS:
            raise AttributeError(builtin)
        return functools.partial(self.add, builtin)

    def finish(self, *outputs: Tensor) -> int:
        self.subgraph.outputs = [output.index for output in outputs]
        return self.index

    def inner(self, build: Any) -> int:
        """The index of a new subgraph, whose outputs `build` returns."""
        graph = TfliteGraph(outer=self)
        return graph.finish(*as_list(build(graph)))

    def save(self, path: Path, *outputs: Tensor) -> Path:
        self.finish(*outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"CIR0" if path.suffix == ".circle" else b"TFL3")
        path.write_bytes(builder.Output())
        return path


def narrowed(value: Any) -> np.ndarray:
    """Python's numbers become float32 and int32."""
    array = np.asarray(value)
    if isinstance(value, np.ndarray | np.generic):
        return array
    return array.astype({"f": np.float32, "i": np.int32, "b": np.bool_}[array.dtype.kind])


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def parsed(path: Path) -> Any:
    return litert_schema().ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def versioned_operators(path: Path) -> list[tuple[str, int]]:
    """The builtin and version of every operator, in all subgraphs."""
    names = {code: name for name, (code, _) in BUILTINS.items()}
    model = parsed(path)
    operators = [operator for graph in model.subgraphs for operator in graph.operators]
    codes = [model.operatorCodes[operator.opcodeIndex] for operator in operators]
    return [(names[code.builtinCode], code.version) for code in codes]
