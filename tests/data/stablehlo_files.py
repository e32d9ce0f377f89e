"""Makes stablehlo-files.tar.xz beside this file, or the archive that is named.

Run it in the environment `jax`, with tests/ on PYTHONPATH. Beside each model that has a judge,
NAME.npz holds its inputs and the judge's results.
"""

import dataclasses
import io
import re
import sys
import tarfile
import tempfile
from pathlib import Path

from support import stablehlo_cases as cases  # isort: skip, since it chooses the backend of Keras

import jax
import jax.numpy as jnp
import keras
import numpy as np
import tensorflow as tf
from jax import export
from jax.experimental import jax2tf
from jaxlib.mlir.dialects import stablehlo

from support.stablehlo_modules import JUDGED, UNJUDGED

# The first release with each version of the bytecode, and the operators' later versions.
RELEASES = {
    "convolutional": ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.0.0"],
    "sorts": ["0.9.0", "0.14.0"],
    "scans": ["0.9.0", "0.14.0"],
    "transformer": ["0.9.0", "1.0.0"],
    "free_image": ["0.9.0", "0.19.0"],
    "resizes": ["1.0.0"],
    "segments": ["0.9.0", "1.0.0"],
}


def arrays(inputs, results):
    file = io.BytesIO()
    named = {f"result_{i}": result for i, result in enumerate(jax.tree.leaves(results))}
    np.savez(file, *jax.tree.leaves(inputs), **named)
    return file.getvalue()


def exported_files(name, exported, *inputs, **named):
    yield f"{name}.jax", bytes(exported.serialize())
    yield f"{name}.npz", arrays((inputs, named), exported.call(*inputs, **named))


def artifact(text, release=None):
    return stablehlo.serialize_portable_artifact_str(
        text, release or stablehlo.get_current_version()
    )


def case_files():
    for name in cases.CASES:
        exported, inputs = cases.exported(name)
        yield from exported_files(f"cases/{name}", exported, *inputs)
        for release in RELEASES.get(name, []):
            yield f"releases/{name}-{release}.mlirbc", artifact(exported.mlir_module(), release)


def module_files():
    _, x = cases.reals(2, 3, 4)
    for name, text in JUDGED.items():
        # JAX runs the module in the place of one that has the same types.
        main = text.partition("->")[2].partition("{")[0]
        shapes = [tuple(map(int, sizes.split("x"))) for sizes in re.findall(r"<(\S+)xf32", main)]
        stand_in = export.export(jax.jit(lambda x, s=shapes: [jnp.resize(x, n) for n in s]))(x)
        made = dataclasses.replace(stand_in, mlir_module_serialized=artifact(text))
        yield f"cases/{name}.npz", arrays(x, made.call(x))
        yield f"cases/{name}.mlirbc", artifact(text)
    for name, text in UNJUDGED.items():
        yield f"{name}.mlirbc", artifact(text)


def interface_files():
    def trees(batch, unused, *, scale):
        return {"sum": batch["image"] + batch["more"][1], "both": (scale, batch["more"][0] * scale)}

    def sharded(x):
        mesh = jax.make_mesh((1,), ("data",), (jax.sharding.AxisType.Auto,))
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))
        return jnp.sin(jax.lax.with_sharding_constraint(x, sharding))

    def per_platform(x):
        return jax.lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)

    def unsupported(x):
        return jax.lax.cond(x[0, 0] > 0, jnp.linalg.cholesky, jnp.linalg.inv, x @ x.T)

    x, y, z = (cases.reals(2, 3)[1] for _ in range(3))
    given = {"image": x, "more": [y, z]}, np.int32([1, 2])
    made = export.export(jax.jit(trees))(*given, scale=np.float32(2))
    yield from exported_files("trees", made, *given, scale=np.float32(2))
    yield from exported_files("cases/sharded", export.export(jax.jit(sharded))(x), x)
    made = export.export(jax.jit(per_platform), platforms=["tpu", "cpu", "cuda"])(x)
    yield from exported_files("cases/platforms", made, x)
    yield "unsupported.jax", bytes(export.export(jax.jit(unsupported))(x).serialize())
    unsound = {
        "sum": lambda x: jax.lax.reduce(x, 1.0, jax.lax.add, (1,)),
        "window": lambda x: jax.lax.reduce_window(x, 2.0, jax.lax.mul, (1, 3), (1, 1), "SAME"),
    }
    for name, function in unsound.items():
        yield f"started_{name}.jax", bytes(export.export(jax.jit(function))(x).serialize())


def saved_model_files(name, save, *inputs):
    with tempfile.TemporaryDirectory() as folder:
        save(folder)
        signature = tf.saved_model.load(folder).signatures["serving_default"]
        names = sorted(signature.structured_input_signature[1])
        results = signature(**dict(zip(names, map(tf.constant, inputs), strict=True)))
        yield f"{name}.npz", arrays(inputs, {key: y.numpy() for key, y in results.items()})
        for path in [Path(folder, "saved_model.pb"), *sorted(Path(folder).glob("variables/*"))]:
            yield f"{name}/{path.relative_to(folder)}", path.read_bytes()


def tensorflow_files():
    def two_inputs(w, x, y):
        return jax.nn.softmax(x @ w + y), jnp.argmax(y, 1)

    def save_module(folder):
        module = tf.Module()
        module.w = tf.Variable(cases.weights(4, 5))
        converted = jax2tf.convert(
            two_inputs,
            polymorphic_shapes=[None, "b, 4", "b, 5"],
            native_serialization_platforms=["cuda", "cpu"],
        )
        given = [tf.TensorSpec([None, 4], name="x"), tf.TensorSpec([None, 5], name="y")]
        module.call = tf.function(lambda x, y: converted(module.w, x, y), input_signature=given)
        tf.saved_model.save(module, folder, signatures=module.call)

    layers = keras.layers
    model = keras.Sequential([keras.Input((6, 5, 2)), layers.Conv2D(3, 3, activation="gelu")])
    for layer in (layers.Dropout(0.5), layers.Flatten(), layers.Dense(4, "softmax")):
        model.add(layer)
    yield from saved_model_files("jax2tf", save_module, cases.reals(3, 4)[1], cases.reals(3, 5)[1])
    yield from saved_model_files("keras", model.export, cases.reals(2, 6, 5, 2)[1])


if __name__ == "__main__":
    jax.config.update("jax_traceback_in_locations_limit", 0)  # which would hold this file's path
    keras.utils.set_random_seed(0)
    target = sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("stablehlo-files.tar.xz")
    with tarfile.open(target, "w:xz") as archive:
        for files in (module_files, interface_files, tensorflow_files, case_files):
            for file, data in files():
                entry = tarfile.TarInfo(file)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
