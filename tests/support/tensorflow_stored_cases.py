"""Graphs that have variables, dropout or a training mode."""

import functools

import tensorflow as tf

from support.tensorflow_graphs import Cases, dataflow_control, session, v1

raw = tf.raw_ops


@functools.cache
def variables() -> Cases:
    """Every kind of variable, and every way to read one."""
    g = Cases()
    with g.graph.as_default(), dataflow_control():
        x, rows = g.floats(2, 6), g.integers(3, low=0, high=6)
        resource = v1.get_variable("resource", initializer=g.numbers(6, 4), use_resource=True)
        reference = v1.get_variable("reference", initializer=g.numbers(6, 6), use_resource=False)
        parts = v1.get_variable("parts", [6, 200], partitioner=v1.fixed_size_partitioner(3, 1))
        g.check(x @ resource, x @ reference, x @ parts.as_tensor())
        g.check(resource.sparse_read(rows), resource.gather_nd(rows[:, None]))
        g.check(raw.VariableShape(input=resource.handle), raw.RefIdentity(input=reference._ref()))
        flag = g.feed(True)
        g.check(tf.cond(flag, lambda: x @ raw.RefIdentity(input=reference._ref()), lambda: x))
        step = lambda i, y: (i + 1, tf.tanh(y @ raw.RefIdentity(input=reference._ref())))  # noqa: E731
        g.check(tf.while_loop(lambda i, _: i < 3, step, (0, x))[1])
        oldest = raw.Variable(shape=[6], dtype=tf.float32, name="oldest")
        v1.add_to_collection("start", v1.assign(oldest, g.numbers(6)))
        g.check(x + oldest)
        saved = {"renamed": resource, "reference": reference, "parts": parts, "oldest": oldest}
        v1.add_to_collection("start", v1.global_variables_initializer())
        g.saver = v1.train.Saver(saved, sharded=True)
    return g


@functools.cache
def training_switches() -> Cases:
    """With x0 as is_training, x1 as keep_prob, and x2 as the data."""
    g = Cases()
    with g.graph.as_default(), dataflow_control():
        is_training, keep, x = g.feed(False), g.feed(1, "float32"), g.floats(4, 5, free=(0,))
        total = v1.get_variable("total", initializer=g.numbers(5), use_resource=False)

        def train():
            with tf.control_dependencies([v1.assign_add(total, tf.reduce_sum(x, 0))]):
                return x + tf.random.normal([5])

        y = tf.cond(is_training, train, lambda: x + total)
        oldest_dropout = y / keep * tf.floor(keep + tf.random.uniform(tf.shape(y)))
        g.check(oldest_dropout, v1.nn.dropout(y, keep_prob=keep))
        v1.add_to_collection("start", total.initializer)
        g.saver = v1.train.Saver()
    return g


def save_checkpoint(cases: Cases, prefix):
    """Returns the .meta file, and the outputs with the variables as they were saved."""
    with session(cases.graph) as running:
        running.run(cases.graph.get_collection("start"))
        cases.saver.save(running, str(prefix))
        feeds = {f"{name}:0": array for name, array in cases.feeds.items()}
        return prefix.with_suffix(".meta"), running.run(cases.references, feeds)


def graphs_with_variables():
    return [variables().graph_def(), training_switches().graph_def()]
