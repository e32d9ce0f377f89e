"""Conditionals, loops, lists and calls, in both of TensorFlow's spellings."""

import tensorflow as tf

from support.tensorflow_graphs import dataflow_control, family, v1

raw = tf.raw_ops


def conditionals(g):
    x, weights = g.floats(3, 4), g.weights(4, 4)
    yes, no = g.feed(True), g.feed(False)
    for flag in (yes, no, tf.constant(True), tf.constant(False), tf.reduce_sum(x) > 0):
        first = tf.cond(flag, lambda: (x @ weights, x + 1), lambda: (tf.tanh(x), x))
        g.check(first, tf.cond(flag, lambda: 1.5, lambda first=first: first[0][0, 0]))
        g.check(tf.cond(flag, lambda: x[:2], lambda: x * 2))
    for outer, inner in ((yes, no), (no, yes), (yes, yes)):
        g.check(
            tf.cond(outer, lambda p=inner: tf.cond(p, lambda: x * 2, lambda: x - 3) + x, lambda: -x)
        )
    with tf.control_dependencies([tf.debugging.assert_less(x, 100.0)]):
        g.check(x * 3)


def loops(g):
    x, weights, count = g.floats(3, 4), g.weights(4, 4), g.feed(5, "int32")

    def repeat(times, step, start):
        return tf.while_loop(lambda i, _: i < times, lambda i, y: (i + 1, step(i, y)), (0, start))[
            1
        ]

    g.check(repeat(count, lambda _, y: tf.tanh(y @ weights) + x, x))
    g.check(repeat(count - 5, lambda _, y: y * 2, x), repeat(3, lambda i, y: y + x[i], x))
    g.check(repeat(3, lambda i, y: repeat(i, lambda _, z: z * 0.5 + x, y), x))
    g.check(repeat(count, lambda i, y: tf.cond(i % 2 > 0, lambda: y + x, lambda: y * 0.7), x))
    g.check(tf.cond(count > 2, lambda: repeat(count, lambda _, y: y * 0.9, x), lambda: x))
    g.check(
        tf.while_loop(lambda y, _: tf.reduce_max(y) < 50, lambda y, n: (y * 1.5, n + 1), (x, 0))
    )
    shapes = (tf.TensorShape([]), tf.TensorShape([None, 4]))
    growing = lambda i, y: (i + 1, tf.concat([y, y[-1:] * 2], 0))  # noqa: E731
    g.check(tf.while_loop(lambda i, _: i < count, growing, (0, x), shapes)[1])

    for rows in (x, g.floats(5, 4, free=(0,))):
        g.check(tf.map_fn(lambda row: tf.sin(row) * tf.reduce_sum(row), rows))
        g.check(tf.scan(lambda total, row: total * 0.5 + row, rows))
        g.check(tf.foldr(lambda total, row: total * row + 1, rows))
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    g.check(repeat(count, lambda i, a: a.write(i, x * tf.cast(i, tf.float32)), array).stack())


def arrays(g):
    x, i = g.floats(4, 2, 3), g.feed(2, "int32")
    array = tf.TensorArray(tf.float32, 4, clear_after_read=False).unstack(x)
    g.check(array.read(i), array.gather([3, 1]), array.concat(), array.stack() * 2)
    placed = tf.TensorArray(tf.float32, 4).scatter(g.feed([3, 0, 1], "int32"), x[:3]).write(i, x[3])
    grown = tf.TensorArray(tf.float32, 1, dynamic_size=True).write(0, x[1]).write(1, x[0])
    g.check(placed.stack(), grown.size(), grown.stack())


@family
def dataflow(g):
    with dataflow_control():
        conditionals(g)
        loops(g)
        arrays(g)
        x = g.floats(2, 3)
        g.check(raw.Switch(data=x, pred=True)[1], raw.Merge(inputs=[x * 2])[0])


@family
def functional(g):
    v1.experimental.output_all_intermediates(False)
    conditionals(g)
    loops(g)
    arrays(g)
    x = g.floats(2, 3)
    for index in (-1, 0, 1, 2):
        branches = [lambda: x + 1, lambda: x * 2, lambda: -x]
        g.check(
            tf.switch_case(g.feed(index, "int32"), branches),
            tf.switch_case(tf.constant(index), branches),
        )

    def checked(y):
        tf.debugging.assert_less(y, 1e6)  # An assertion makes the function stateful.
        return y * 1.5

    flag = g.feed(True)
    g.check(
        tf.function(checked)(x), tf.function(lambda: tf.cond(flag, lambda: checked(x), lambda: x))()
    )
    g.check(
        tf.function(
            lambda: tf.while_loop(lambda y: tf.reduce_max(y) < 9, lambda y: [checked(y)], [x])
        )()
    )
    g.check(
        tf.function(
            lambda: tf.switch_case(tf.cast(flag, tf.int32), [lambda: x, lambda: checked(x)])
        )()
    )
    twice = tf.function(lambda y: (tf.sin(y), y * 2))
    g.check(tf.function(lambda y: twice(twice(y)[1]))(x))

    floats, shape = {"element_dtype": tf.float32}, {"element_shape": [-1]}
    stack = raw.EmptyTensorList(max_num_elements=-1, **shape, **floats)
    for row in (x[0], x[1], x[0] * 2):
        stack = raw.TensorListPushBack(input_handle=stack, tensor=row)
    rest, top = raw.TensorListPopBack(input_handle=stack, **shape, **floats)
    longer = raw.TensorListResize(input_handle=rest, size=3)
    scattered = raw.TensorListScatterV2(
        tensor=x, indices=[2, 0], element_shape=[3], num_elements=-1
    )
    for items in (rest, longer, scattered):
        g.check(raw.TensorListStack(input_handle=items, element_shape=[3], **floats))
    g.check(top, raw.TensorListLength(input_handle=stack))
    g.check(raw.TensorListElementShape(input_handle=scattered, shape_type=tf.int32))


@family
def groups_of_outputs(g):
    """Inside a function the outputs of these go by name."""

    @tf.function
    def inside(x, boxes):
        vectors = dict.fromkeys(("scale", "offset", "mean", "variance"), x[0, 0, 0])
        limits = {"max_output_size": 3, "iou_threshold": 0.5, "score_threshold": 0.0}
        given = {"boxes": boxes, "scores": boxes[:, 0], **limits}
        return (
            raw.FusedBatchNormV3(x=x, **vectors)[:3],
            tf.math.top_k(x, 2),
            raw.NonMaxSuppressionV4(**given),
            raw.NonMaxSuppressionV5(soft_nms_sigma=0.0, **given),
            raw.SoftmaxCrossEntropyWithLogits(features=boxes, labels=tf.nn.softmax(-boxes)),
            tf.unstack(boxes, axis=1),
        )

    x = g.floats(2, 4, 4, 3)
    g.check(inside(x, g.floats(9, 4)))
    g.check(tf.function(tf.nn.max_pool_with_argmax)(x, 2, 2, "VALID"), without="tflite")


@family
def fused_cells(g):
    x, c, h = g.floats(5, 2, 3), g.floats(2, 4), g.floats(2, 4)
    gates = {
        "w_ru": g.weights(7, 8),
        "w_c": g.weights(7, 4),
        "b_ru": g.weights(8),
        "b_c": g.weights(4),
    }
    g.check(raw.GRUBlockCell(x=x[0], h_prev=h, **gates))
    given = {"cs_prev": c, "h_prev": h, "w": g.weights(7, 16), "b": g.weights(16)}
    given |= {name: g.weights(4) for name in ("wci", "wcf", "wco")}
    for options in (
        {},
        {"use_peephole": True, "cell_clip": 0.5},
        {"forget_bias": 0.0, "cell_clip": -1},
    ):
        g.check(raw.LSTMBlockCell(x=x[0], **given, **options))
        g.check(raw.BlockLSTM(seq_len_max=5, x=x, **given, **options))
    short = raw.BlockLSTM(seq_len_max=g.feed(3, "int64"), x=x, **given)
    g.check(short.h, short.cs)


FAMILIES = (fused_cells, dataflow, functional, groups_of_outputs)
