"""Runs in a PaddlePaddle environment: exports models with seeded weights, and runs them.

    paddle_runner.py FOLDER cases [NAME...]     those of paddle_cases.py
    paddle_runner.py FOLDER vision NAME:SIZE... classifiers of paddle.vision

Each gets a folder of its name, with the model `m`, and with in.npz and out.npz.
"""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import inference
from paddle.static import InputSpec
from paddle_cases import CASES, IS_PROTOBUF

ENDING = ".pdmodel" if IS_PROTOBUF else ".json"


def short(numbers):
    """With few digits, so that stored files are small."""
    return numbers.astype(np.float16).astype(np.float32)


def seeded(name, shape, random):
    if "batch_norm" in name and name.endswith(("w_0", "w_2")):  # a scale or a variance
        return short(random.uniform(0.7, 1.3, shape))
    return short(random.normal(0, 0.5, shape))


def drop_call_stacks(path):
    """They name the files of the machine that exported the model."""
    from paddle.base.proto.framework_pb2 import ProgramDesc

    program = ProgramDesc.FromString(path.read_bytes())
    for operator in (each for block in program.blocks for each in block.ops):
        for attribute in operator.attrs:
            if attribute.name == "op_callstack":
                attribute.ClearField("strings")
    path.write_bytes(program.SerializeToString())


def judge(folder, arrays):
    """With Paddle's own kernels, and none of its rewrites."""
    if IS_PROTOBUF:
        drop_call_stacks(folder / "m.pdmodel")
    (folder / "m.pdiparams.info").unlink(missing_ok=True)
    weights = folder / "m.pdiparams"
    config = inference.Config(str(folder / f"m{ENDING}"), str(weights) if weights.exists() else "")
    config.switch_ir_optim(False)
    config.disable_glog_info()
    if not IS_PROTOBUF:
        config.disable_onednn()
    predictor = inference.create_predictor(config)
    for name, array in arrays.items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    names = predictor.get_output_names()
    np.savez(folder / "in.npz", **arrays)
    np.savez(folder / "out.npz", **{n: predictor.get_output_handle(n).copy_to_cpu() for n in names})


def export_static(function, specs, stem, random):
    paddle.enable_static()
    program, executor = paddle.static.Program(), paddle.static.Executor(paddle.CPUPlace())
    startup = paddle.static.Program()
    with paddle.static.program_guard(program, startup), paddle.utils.unique_name.guard():
        inputs = [paddle.static.data(spec.name, spec.shape, spec.dtype) for spec in specs]
        outputs = list(function(*inputs))
        with paddle.static.scope_guard(paddle.static.Scope()):
            executor.run(startup)
            for parameter in program.global_block().all_parameters():
                if "dropout_state" in parameter.name:  # as paddle.jit.save has it
                    parameter.persistable = False
                    continue
                tensor = paddle.static.global_scope().find_var(parameter.name).get_tensor()
                tensor.set(seeded(parameter.name, parameter.shape, random), paddle.CPUPlace())
            paddle.static.save_inference_model(stem, inputs, outputs, executor, program=program)
    paddle.disable_static()


def export_case(name, folder):
    function, inputs, scripted = CASES[name]
    random = np.random.default_rng(0)
    arrays, specs = {}, []
    for key, given in zip(function.__code__.co_varnames, inputs, strict=False):
        if callable(given):
            arrays[key] = given(random)
            sizes = arrays[key].shape
        else:
            arrays[key] = short(random.normal(size=[int(size) for size in given]))
            sizes = [-1 if isinstance(size, str) else size for size in given]
        specs.append(InputSpec(sizes, arrays[key].dtype.name, key))
    if scripted:
        static = paddle.jit.to_static(function, input_spec=specs, full_graph=True)
        paddle.jit.save(static, str(folder / "m"))
    else:
        export_static(function, specs, str(folder / "m"), random)
    judge(folder, arrays)


def adopt_statistics(layer, inputs):
    """Makes a batch norm suit its input, so that deep untrained models keep their signal.

    Without a bias, each ReLU after it would enlarge rounding errors, until they hide any fault.
    """
    layer.weight.set_value(paddle.uniform(layer.weight.shape, min=0.6, max=1))
    layer.bias.set_value(paddle.uniform(layer.bias.shape, min=0.5, max=1))
    x = inputs[0].numpy()
    layer._mean.set_value(x.mean((0, 2, 3)) / 2)
    layer._variance.set_value((x * x).mean((0, 2, 3)) + 0.01)


def export_classifier(name, size, folder):
    paddle.seed(0)
    model = getattr(paddle.vision.models, name)(num_classes=10)
    model.eval()
    shape = [2, 1 if name == "LeNet" else 3, size, size]
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    norms = [layer for layer in model.sublayers() if hasattr(layer, "_variance")]
    hooks = [layer.register_forward_pre_hook(adopt_statistics) for layer in norms]
    model(paddle.to_tensor(x))
    for hook in hooks:
        hook.remove()
    specs = [InputSpec([None, *shape[1:]], name="x")]
    static = paddle.jit.to_static(model, input_spec=specs, full_graph=True)
    paddle.jit.save(static, str(folder / "m"))
    judge(folder, {"x": x})


def main(folder, kind, *names):
    for name in names or CASES:
        print(name, file=sys.stderr)
        if kind == "cases":
            export_case(name, Path(folder, name))
        else:
            name, size = name.split(":")
            export_classifier(name, int(size), Path(folder, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
