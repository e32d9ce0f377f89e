// Activations, arithmetic, and what acts only in training.
#include "formats/torch7/read/model.h"

#include <math.h>

static Value *import_hard_tanh(Import *import) {
    return build_clip(import->builder, import_input(import, 0), import_real(import, "min_val", -1),
                      import_real(import, "max_val", 1));
}

static Value *import_clip(Import *import) {
    return build_clip(import->builder, import_input(import, 0),
                      import_real(import, "minval", -INFINITY),
                      import_real(import, "maxval", INFINITY));
}

static Value *import_clipped_relu(Import *import) {
    return build_clip(import->builder, import_input(import, 0), 0,
                      import_real(import, "ceiling", INFINITY));
}

// Early models use its defaults, 1e-6 and 0, as their ReLU.
static Value *import_threshold(Import *import) {
    double value = import_real(import, "val", 0);
    if (import_real(import, "threshold", 0) == value)
        return build_clip(import->builder, import_input(import, 0), value, INFINITY);
    return import_formula(import);
}

// The row's formula names the field.
static Value *import_leaky_relu(Import *import) {
    REQUIRE(import->context, import_attribute(import, import->row->formula), "it has no slope");
    return BUILD_WITH(import->builder, OP_LEAKY_RELU,
                      ATTRIBUTES(.slope = import_real(import, import->row->formula, 0)),
                      import_input(import, 0));
}

static Value *import_random_relu(Import *import) {
    double slope =
        (import_real(import, "lower", 1.0 / 8) + import_real(import, "upper", 1.0 / 3)) / 2;
    return BUILD_WITH(import->builder, OP_LEAKY_RELU, ATTRIBUTES(.slope = slope),
                      import_input(import, 0));
}

static Value *import_elu(Import *import) {
    return BUILD_WITH(import->builder, OP_ELU, ATTRIBUTES(.slope = import_real(import, "alpha", 1)),
                      import_input(import, 0));
}

// Its slopes lie along the second axis even of an image without a batch.
static Value *import_prelu(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0),
          *slopes = build_vector(builder, torch7_weight(import, "weight"));
    int axis = value_rank(x) > 1;
    bool is_single = dim_is(value_dim(slopes, 0), 1);
    REQUIRE(import->context, is_single || dim_equal(value_dim(x, axis), value_dim(slopes, 0)),
            "its slopes don't fit an input of %s", shape_text(import->context, value_shape(x)));
    return BUILD(builder, OP_PRELU, x,
                 is_single ? slopes : build_along_axis(builder, slopes, axis, value_rank(x)));
}

static Value *import_concatenated_relu(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int axis = value_rank(x) - 1 == torch7_integer(import, "nInputDims");
    return build_relu(builder, CONCAT(builder, axis, x, BUILD(builder, OP_NEGATE, x)));
}

static Value *import_gated_linear_unit(Import *import) {
    Value *x = import_input(import, 0);
    int axis = torch7_own(import, "dim") ? torch7_axis(import, "dim", NULL, x, value_rank(x))
                                         : axis_checked(import->context, -1, value_rank(x));
    Value *halves = build_split_evenly(import->builder, x, axis, 2);
    return FORMULA(import->builder, "a b: a * Sigmoid(b)", value_item(halves, 0),
                   value_item(halves, 1));
}

// The first version, and the spatial kinds, scale at inference.
static Value *import_dropout(Import *import) {
    Value *x = import_input(import, 0);
    double rate = import_real(import, "p", 0.5);
    REQUIRE(import->context, !import_flag(import, "stochastic_inference", false),
            "it drops values at random even at inference");
    if (import_flag(import, "v2", false))
        return BUILD_WITH(import->builder, OP_DROPOUT, ATTRIBUTES(.rate = rate), x);
    return build_with_scalar(import->builder, OP_MULTIPLY, x, 1 - rate);
}

// The variant is the operator, and the row's formula names the field. That is one number, or as
// many as a sample or the whole input has, or else it broadcasts.
static Value *import_with_parameter(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    const char *key = import->row->formula;
    Value *x = import_input(import, 0);
    const Object *field = torch7_own(import, key);
    if (field && field->kind == OBJECT_NUMBER)
        return build_with_scalar(builder, (Operator)import->variant, x, field->number);
    Value *parameter = torch7_weight(import, key);
    Dim count = shape_count(context, value_shape(parameter));
    Shape shape = *value_shape(x);
    if (dim_is(count, 1)) {
        shape.rank = 0;
    } else if (dim_equal(count, shape_count(context, &shape))) {
        shape = *value_shape(x);
    } else if (value_rank(parameter) == shape.rank) {
        shape = *value_shape(parameter);
    } else {
        shape = shape_without(&shape, AXIS(0));
    }
    return BUILD(builder, (Operator)import->variant, x, build_reshape(builder, parameter, shape));
}

// Torch's arithmetic goes by the order of the numbers, whatever their shapes.
static Value *import_combined_table(Import *import) {
    Operator op = (Operator)import->variant;
    bool takes_two = op == OP_SUBTRACT || op == OP_DIVIDE;
    Values terms = torch7_tensor_inputs(import, 1 + takes_two);
    Value *result = terms.items[0];
    for (size_t i = 1; i < (takes_two ? 2 : terms.count); i++) {
        Value *term = terms.items[i];
        if (!shape_may_equal(value_shape(term), value_shape(result)))
            term = build_reshape(import->builder, term, *value_shape(result));
        result = BUILD(import->builder, op, result, term);
    }
    return result;
}

static Value *import_scale_table(Import *import) {
    Values pair = torch7_tensor_inputs(import, 2);
    return BUILD(import->builder, OP_MULTIPLY, pair.items[0], pair.items[1]);
}

static Value *import_unit_clip(Import *import) {
    return build_clip(import->builder, import_input(import, 0), 0, 1);
}

const ImportRow torch7_elementwise_imports[] = {
    {"nn.Abs", import_formula, 0, "Abs(x)"},
    {"nn.Exp", import_formula, 0, "Exp(x)"},
    {"nn.Log", import_formula, 0, "Log(x)"},
    {"nn.Sqrt", import_formula, 0, "Sqrt(x)"},
    {"nn.Square", import_squared_input},
    {"nn.Power", import_with_parameter, OP_POWER, "pow"},

    {"nn.Clamp", import_hard_tanh},
    {"nn.Clip", import_clip},
    {"nn.CReLU", import_concatenated_relu},
    {"nn.ELU", import_elu},
    {"nn.GatedLinearUnit", import_gated_linear_unit},
    {"nn.HardShrink", import_formula, 0, "Abs(x) > lambda ? x : 0"},
    {"nn.HardTanh", import_hard_tanh},
    {"nn.LeakyReLU", import_leaky_relu, 0, "negval"},
    {"nn.LogSigmoid", import_formula, 0, "-Softplus(-x)"},
    {"nn.PReLU", import_prelu},
    {"nn.ReLU", import_relu},
    {"nn.ReLU6", import_relu, 6},
    {"nn.RReLU", import_random_relu},
    {"nn.Sigmoid", import_formula, 0, "Sigmoid(x)"},
    {"nn.SoftPlus", import_formula, 0, "beta ?= 1; Softplus(x * beta) / beta"},
    {"nn.SoftShrink", import_formula, 0, "x - Minimum(Maximum(x, -lambda), lambda)"},
    {"nn.SoftSign", import_formula, 0, "Softsign(x)"},
    {"nn.Tanh", import_formula, 0, "Tanh(x)"},
    {"nn.TanhShrink", import_formula, 0, "x - Tanh(x)"},
    {"nn.Threshold", import_threshold, 0, "x > threshold ? x : val"},
    {"cudnn.ClippedReLU", import_clipped_relu},
    {"cudnn.ReLU", import_relu},
    {"cudnn.Sigmoid", import_formula, 0, "Sigmoid(x)"},
    {"cudnn.Tanh", import_formula, 0, "Tanh(x)"},
    {"w2nn.InplaceClip01", import_unit_clip},
    {"w2nn.LeakyReLU", import_leaky_relu, 0, "negative_scale"},

    {"nn.Add", import_with_parameter, OP_ADD, "bias"},
    {"nn.AddConstant", import_with_parameter, OP_ADD, "constant_scalar"},
    {"nn.CAdd", import_with_parameter, OP_ADD, "bias"},
    {"nn.CMul", import_with_parameter, OP_MULTIPLY, "weight"},
    {"nn.Mul", import_with_parameter, OP_MULTIPLY, "weight"},
    {"nn.MulConstant", import_with_parameter, OP_MULTIPLY, "constant_scalar"},
    {"nn.SAdd", import_formula, 0, "negate ?= 0; (x + addend) * (1 - 2 * negate)"},
    {"nn.CAddTable", import_combined_table, OP_ADD},
    {"nn.CDivTable", import_combined_table, OP_DIVIDE},
    {"nn.CMaxTable", import_combined_table, OP_MAXIMUM},
    {"nn.CMinTable", import_combined_table, OP_MINIMUM},
    {"nn.CMulTable", import_combined_table, OP_MULTIPLY},
    {"nn.CSubTable", import_combined_table, OP_SUBTRACT},
    {"w2nn.ScaleTable", import_scale_table},

    {"nn.Dropout", import_dropout},
    {"nn.SpatialDropout", import_dropout},
    {"nn.VolumetricDropout", import_dropout},
    {"nn.WhiteNoise", import_with_parameter, OP_ADD, "mean"},
    {"nn.Contiguous", import_identity},
    {"nn.Copy", import_identity},
    {"nn.GradientReversal", import_identity},
    {"nn.Identity", import_identity},
    {"nn.L1Penalty", import_identity},
    {"nn.TotalVariation", import_identity},
    {0},
};
