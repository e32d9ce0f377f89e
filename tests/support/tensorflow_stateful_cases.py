"""Functions of x, float32[2, 3], that change their variable v, float32[4, 3]."""

import numpy as np
import tensorflow as tf

SPEC = tf.TensorSpec((2, 3), name="x")


def row_for(x):
    return tf.argmax(tf.concat([x[0], x[1, :1]], 0), output_type=tf.int32)


def reads_between_changes(v, x):
    first = v.read_value()
    v.assign_add(tf.concat([x, x], 0))
    second = v * 2
    v.assign_sub(first * 0.5)
    return first + second + tf.gather(v, [3, 2, 1, 0])


def changes_after_the_result(v, x):
    y = tf.reduce_sum(v, 0) + x
    tf.function(lambda: v.assign(tf.concat([v[2:], x], 0)))()
    return y


def slices(v, x):
    v[row_for(x)].assign(x[0])
    v[::-2, 1:].assign(x[:, :2])
    keys = {"begin": [1], "end": [3], "strides": [1]}
    return tf.raw_ops.TensorStridedSliceUpdate(input=v, value=v[:2] * x, **keys)


def scatters(v, x):
    for shift, kind in enumerate(("update", "add", "sub", "mul", "max", "min")):
        rows = (row_for(x) + shift + tf.range(2)) % 4
        getattr(v, f"scatter_{kind}")(tf.IndexedSlices(x, rows))
        if kind != "mul":
            getattr(v, f"scatter_nd_{kind}")([[shift % 4, 1]], x[0, :1])
    return v + 0


def branches(v, x):
    if x[0, 0] > 0.5:
        v.assign(tf.zeros_like(v))
    elif x[0, 1] > 0:
        x = x + v[:2]
    v.assign_add(tf.concat([x, -x], 0))
    return v + 0


def loops(v, x):
    v.assign(v * 0.5)
    for _ in tf.range(row_for(x)):
        x = tf.tanh(x + v[2:])
    for _ in tf.range(row_for(-x)):
        v.assign_add(tf.concat([x, v[:2] * 0.25], 0))
    return v[1:3] + x


CASES = [reads_between_changes, changes_after_the_result, slices, scatters, branches, loops]


def module_of(**cases):
    """With a function for each case. They share the variable."""
    module = tf.Module()
    module.v = tf.Variable(np.arange(12, dtype=np.float32).reshape(4, 3) / 8)

    def traced(case):
        return tf.function(lambda x: {"y": case(module.v, x)}, input_signature=[SPEC])

    module.functions = {key: traced(case) for key, case in cases.items()}
    return module


def graph_def(case):
    return module_of(only=case).functions["only"].get_concrete_function().graph.as_graph_def()
