"""StableHLO as text, for what today's JAX doesn't write. Each takes one float32[2, 3, 4]."""

X = "tensor<2x3x4xf32>"
VECTOR = "tensor<3xf32>"


def function(name, body, *results, types=None):
    """Of the argument %x. The results have its type unless `types` are given."""
    types = ", ".join(types or [X] * len(results))
    listed = ", ".join(results)
    return f"func.func @{name}(%x: {X}) -> ({types}) {{\n{body}\nreturn {listed} : {types}\n}}\n"


def call(result, callee, argument):
    return f"{result} = func.call @{callee}({argument}) : ({X}) -> {X}\n"


def custom(target, attributes=""):
    return f"%y = stablehlo.custom_call @{target}(%x) {{{attributes}}} : ({X}) -> {X}\n"


# JAX runs these.
JUDGED = {
    "other_exporters": function(
        "main",
        f"""
        %v = stablehlo.constant dense<[0.5, 2.0, 1.25]> : {VECTOR}
        %w = stablehlo.constant dense<[1.5, 0.25, 3.0]> : {VECTOR}
        %a = "stablehlo.batch_norm_inference"(%x, %v, %w, %w, %v)
            {{epsilon = 0.25 : f32, feature_index = 1 : i64}}
            : ({X}, {VECTOR}, {VECTOR}, {VECTOR}, {VECTOR}) -> {X}
        %b:3 = "stablehlo.batch_norm_training"(%x, %v, %w)
            {{epsilon = 0.5 : f32, feature_index = 1 : i64}}
            : ({X}, {VECTOR}, {VECTOR}) -> ({X}, {VECTOR}, {VECTOR})
        %m = stablehlo.reshape %x : ({X}) -> tensor<8x3xf32>
        %c = stablehlo.dot %m, %v : (tensor<8x3xf32>, {VECTOR}) -> tensor<8xf32>
        %n = stablehlo.dot %b#2, %v : ({VECTOR}, {VECTOR}) -> tensor<f32>
        %z = stablehlo.constant dense<0.0> : tensor<f32>
        %p = stablehlo.compare GT, %n, %z : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %d = "stablehlo.if"(%p) ({{
            %l = stablehlo.logistic %x : {X}
            stablehlo.return %l : {X}
        }}, {{
            stablehlo.return %x : {X}
        }}) : (tensor<i1>) -> {X}
        """,
        *("%a", "%b#0", "%b#1", "%b#2", "%c", "%d"),
        types=[X, X, VECTOR, VECTOR, "tensor<8xf32>", X],
    ),
    "newest": function(
        "main",
        f"""
        %a = stablehlo.exp2 %x : {X}
        %b = stablehlo.log2 %a : {X}
        %c = stablehlo.fma %a, %x, %a : {X}
        %d = stablehlo.dot_general %x, %a, batching_dims = [1] x [1], contracting_dims = [2] x [2]
            : ({X}, {X}) -> tensor<3x2x2xf32>
        """,
        *("%a", "%b", "%c", "%d"),
        types=[X, X, X, "tensor<3x2x2xf32>"],
    ),
}

# The tests know what these must give, or why they must be refused.
UNJUDGED = {
    "older_erf": function("main", custom("mhlo.erf", "mhlo.attributes = {}"), "%y"),
    "older_top_k": function(
        "main",
        f"""%y:2 = stablehlo.custom_call @mhlo.topk(%x)
            {{mhlo.attributes = {{k = 2 : i64, largest = false}}, mhlo.version = 1 : i64}}
            : ({X}) -> (tensor<2x3x2xf32>, tensor<2x3x2xi32>)""",
        *("%y#0", "%y#1"),
        types=["tensor<2x3x2xf32>", "tensor<2x3x2xi32>"],
    ),
    "gain": function(
        "main",
        custom(
            "gain",
            "api_version = 4 : i32, "
            "backend_config = {gain = 2.5 : f32, w = dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>}",
        ),
        "%y",
    ),
    "float8": function(
        "main",
        f"""%a = stablehlo.convert %x : ({X}) -> tensor<2x3x4xf8E5M2>
            %y = stablehlo.convert %a : (tensor<2x3x4xf8E5M2>) -> {X}""",
        "%y",
    ),
    "recursion": function("main", call("%y", "main", "%x"), "%y"),
    "explosion": "".join(
        function(
            f"f{i}" if i else "main",
            call("%a", f"f{i + 1}", "%x") + call("%y", f"f{i + 1}", "%a"),
            "%y",
        )
        for i in range(50)
    )
    + function("f50", f"%y = stablehlo.sine %x : {X}", "%y"),
}
