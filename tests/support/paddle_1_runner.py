"""Runs in the environment `paddle_1`: exports small models as release 1 did, and runs them.

    paddle_1_runner.py FOLDER cases

Each gets a folder of its name, with `__model__` and its weights, and with in.npz and out.npz.
"""

import sys
from pathlib import Path

import numpy as np
from paddle import fluid
from paddle.fluid import layers
from paddle.fluid.proto.framework_pb2 import ProgramDesc

RANDOM = np.random.RandomState(0)


def classifier(x):
    y = layers.batch_norm(layers.conv2d(x, 4, 3, padding=1, act="relu"), act="swish")
    y = layers.pool2d(layers.pad2d(y, [1, 0, 2, 1], "reflect"), 3, "avg", 2, ceil_mode=True)
    y = layers.dropout(layers.relu6(layers.conv2d_transpose(y, 2, filter_size=2, stride=2), 2), 0.3)
    return [layers.fc(layers.hard_swish(y, 5, 4, 2), 5, act="softmax")]


def operators(x):
    size, last = layers.shape(x), layers.pad2d(x, [0, 1, 1, 0], pad_value=2, data_format="NHWC")
    labels = layers.unsqueeze(layers.argmax(x[0, 0], 1), [1])
    return [
        last,
        layers.swish(x, 1.5),
        layers.reduce_sum(x) + layers.mean(x),
        layers.reshape(x, [size[0], -1, size[3]]),
        layers.cast(layers.concat([size[0], size[2] * 2]), "float32"),
        layers.expand_as(x[:, :1, :3], x),
        layers.one_hot(labels, 6),
        layers.resize_bilinear(x[:1, :1], scale=1.5, align_corners=False),
        layers.resize_nearest(x[:1, :1], size[2:] * 2),
        layers.squeeze(layers.flatten(x[:1], 1), [0]),
        layers.l2_normalize(x, 1),
    ]


def detector(x):
    size = layers.assign(np.array([[60, 90], [50, 40]], "int32"))
    head = layers.conv2d(x, 14, 3, stride=2)
    boxes, scores = layers.yolo_box(head, size, [4, 5, 8, 7], 2, 0.1, 8)
    scores = layers.transpose(scores, [0, 2, 1])
    found = layers.multiclass_nms(boxes, scores, 0.2, 10, 6, 0.3, False, background_label=-1)
    offsets, odds, priors, variances = layers.multi_box_head(
        [head, x], x, 6, 3, [[2.0], []], min_sizes=[2.0, 1.5], max_sizes=[4.0, 3.0], flip=True
    )
    return [
        found,
        layers.detection_output(offsets * 0.1, odds * 0.3, priors, variances, 0, 0.3, 9, 5),
    ]


def control(x):
    def repeats(count, _):
        return count < layers.fill_constant([1], "int64", 20)

    def step(count, y):
        return [count + 1, layers.sin(y) + x]

    _, y = layers.while_loop(repeats, step, [layers.fill_constant([1], "int64", 0), x * 1])
    return [y, layers.cond(layers.reduce_sum(x) > 0, lambda: x * 2, lambda: x - 1)]


def drop_call_stacks(path):
    """They name the files of the machine that exported the model."""
    program = ProgramDesc.FromString(path.read_bytes())
    for attribute in (a for block in program.blocks for op in block.ops for a in op.attrs):
        if attribute.name == "op_callstack":
            attribute.ClearField("strings")
    path.write_bytes(program.SerializeToString())


def export(function, folder, **names):
    program, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor(fluid.CPUPlace())
    with fluid.program_guard(program, startup), fluid.unique_name.guard():
        outputs = function(fluid.data("x", [2, 2, 6, 6]))
    executor.run(startup)
    for parameter in program.global_block().all_parameters():
        numbers = RANDOM.normal(0, 0.4, parameter.shape).astype("float32")
        numbers = abs(numbers) + 0.5 if parameter.name.endswith("w_2") else numbers
        fluid.global_scope().find_var(parameter.name).get_tensor().set(numbers, fluid.CPUPlace())
    fluid.io.save_inference_model(str(folder), ["x"], outputs, executor, program, **names)
    drop_call_stacks(folder / names.get("model_filename", "__model__"))
    program, _, fetches = fluid.io.load_inference_model(str(folder), executor, **names)
    x = RANDOM.normal(size=[2, 2, 6, 6]).astype("float32")
    results = executor.run(program, {"x": x}, fetches, return_numpy=False)
    np.savez(folder / "in.npz", x=x)
    np.savez(
        folder / "out.npz", **{each.name: np.array(results[i]) for i, each in enumerate(fetches)}
    )


if __name__ == "__main__":
    root = Path(sys.argv[1])
    export(classifier, root / "classifier")
    export(operators, root / "operators")
    export(detector, root / "detector", params_filename="__params__")
    export(control, root / "control")
    export(classifier, root / "named", model_filename="model", params_filename="params")
