// Scalers and linear models, as scikit-learn's exporter writes them.
#include "formats/onnx/read/classical.h"

#include "build/formula.h"
#include "build/ordering.h"
#include "ops/indices.h"

#include <math.h>

enum { MOST_LISTED_CLASSES = 20 };

Value *onnx_features(Import *import) {
    Value *x = onnx_ranked(import, 0, 1, 2);
    x = build_reshape(import->builder, x, shape_padded(value_shape(x), 2));
    return x->type.element == ELEMENT_FLOAT64 ? x : build_cast(import->builder, x, ELEMENT_FLOAT32);
}

Reals onnx_numbers(Import *import, const char *name) {
    Arena *arena = import->context->arena;
    const SourceAttribute *attribute = import_attribute(import, name);
    if (!attribute)
        attribute = import_attribute(import, string_format(arena, "%s_as_tensor", name));
    const OnnxAttribute *proto = attribute ? attribute->other : NULL;
    if (!proto || !proto->has.t)
        return import_reals(import, name);
    Tensor tensor = onnx_tensor(((OnnxReader *)import->reader)->file, proto->t);
    return (Reals){(size_t)tensor_count(&tensor), tensor_array(arena, &tensor, ELEMENT_FLOAT64)};
}

Value *onnx_number_vector(Import *import, const char *name, Element element) {
    Reals numbers = onnx_numbers(import, name);
    if (!numbers.count)
        return NULL;
    return build_reals(import->builder, element, &SHAPE(dim_of((int64_t)numbers.count)),
                       numbers.items);
}

static Value *required_vector(Import *import, const char *name, Element element) {
    Value *vector = onnx_number_vector(import, name, element);
    REQUIRE(import->context, vector, "attribute '%s' must be given", name);
    return vector;
}

ScoreTransform onnx_score_transform(Import *import) {
    static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                        "SOFTMAX_ZERO", "PROBIT",  NULL};
    return (ScoreTransform)import_choice(import, "post_transform", names, TRANSFORM_NONE);
}

Value *onnx_transformed(Builder *builder, Value *scores, ScoreTransform transform) {
    static const char *const formulas[TRANSFORM_COUNT] = {
        [TRANSFORM_LOGISTIC] = "x: Sigmoid(x)",
        [TRANSFORM_SOFTMAX_ZERO] = "x: Abs(x) > 1e-7 ? x : -inf",
        [TRANSFORM_PROBIT] = "x: Sqrt(2) * InverseErf(2 * x - 1)"};
    if (formulas[transform])
        scores = FORMULA(builder, formulas[transform], scores);
    if (transform == TRANSFORM_SOFTMAX || transform == TRANSFORM_SOFTMAX_ZERO)
        scores = BUILD_WITH(builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(1)), scores);
    return scores;
}

// NULL unless the classes are strings.
static const SourceAttribute *class_names(Import *import) {
    const SourceAttribute *names = import_attribute(import, "classlabels_strings");
    return names && names->kind == SOURCE_STRINGS && names->count ? names : NULL;
}

int64_t onnx_class_count(Import *import, const char *integers) {
    size_t count = import_integers(import, integers).count;
    return (int64_t)(class_names(import) ? class_names(import)->count : count);
}

Value *onnx_label(Import *import, const char *integers, Value *choice) {
    Builder *builder = import->builder;
    Attributes best = {.axis = 1, .reduction = REDUCTION_MAXIMUM, .element = ELEMENT_INT32};
    Value *position = choice->type.element == ELEMENT_BOOL
                          ? build_cast(builder, build_vector(builder, choice), ELEMENT_INT32)
                          : BUILD_WITH(builder, OP_ARG_REDUCE, &best, choice);
    const SourceAttribute *names = class_names(import);
    if (names) {
        notice(import->context, "a label is no string, but its position among: %s%s",
               string_join(import->context->arena, names->strings,
                           MINIMUM(names->count, MOST_LISTED_CLASSES)),
               names->count > MOST_LISTED_CLASSES ? ", ..." : "");
        return build_cast(builder, position, ELEMENT_INT64);
    }
    Integers labels = import_integers(import, integers);
    return build_gather(
        builder,
        build_integers(builder, ELEMENT_INT64, &SHAPE(dim_of((int64_t)labels.count)), labels.items),
        position, 0);
}

static Value *linear_scores(Import *import) {
    Builder *builder = import->builder;
    Value *x = build_cast(builder, onnx_features(import), ELEMENT_FLOAT32);
    Value *weights =
        build_reshape_inferring(builder, required_vector(import, "coefficients", ELEMENT_FLOAT32),
                                (DimList){2, (Dim[]){dim_of(-1), dim_of(value_size(x, 1))}});
    return BUILD(builder, OP_DENSE, x, weights,
                 onnx_number_vector(import, "intercepts", ELEMENT_FLOAT32));
}

static Value *import_linear_regressor(Import *import) {
    Value *scores = linear_scores(import);
    REQUIRE(import->context, value_size(scores, 1) == import_integer(import, "targets", 1),
            "its coefficients don't fit its targets");
    return onnx_transformed(import->builder, scores, onnx_score_transform(import));
}

// One score for two classes is the second's.
static Value *import_linear_classifier(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "multi_class");
    Value *scores = linear_scores(import), *choice = scores;
    ScoreTransform transform = onnx_score_transform(import);
    int64_t classes = onnx_class_count(import, "classlabels_ints");
    if (classes == 2 && value_size(scores, 1) == 1) {
        REQUIRE(import->context, transform == TRANSFORM_NONE,
                "runtimes disagree on how one score for two classes is transformed");
        choice = FORMULA(builder, "s: s > 0", scores);
        scores = CONCAT(builder, 1, FORMULA(builder, "s: 1 - s", scores), scores);
    }
    REQUIRE(import->context, value_size(scores, 1) == classes,
            "its coefficients don't fit its classes");
    return BUNDLE(import->context, onnx_label(import, "classlabels_ints", choice),
                  onnx_transformed(builder, scores, transform));
}

static Value *import_scaler(Import *import) {
    Value *x = import_input(import, 0);
    Element element = x->type.element == ELEMENT_FLOAT64 ? ELEMENT_FLOAT64 : ELEMENT_FLOAT32;
    Value *y =
        FORMULA(import->builder, "x offset scale: (x - offset) * scale",
                build_cast(import->builder, x, element), required_vector(import, "offset", element),
                required_vector(import, "scale", element));
    return build_cast(import->builder, y, ELEMENT_FLOAT32);
}

// A row whose norm is zero stays as it is.
static Value *import_normalizer(Import *import) {
    static const char *const names[] = {"MAX", "L1", "L2", NULL};
    static const Reduction reductions[] = {REDUCTION_MAXIMUM, REDUCTION_SUM, REDUCTION_L2};
    Builder *builder = import->builder;
    Reduction reduction = reductions[import_choice(import, "norm", names, 0)];
    Value *x = build_cast(builder, onnx_ranked(import, 0, 1, 2), ELEMENT_FLOAT32);
    Value *norm = build_reduce(builder, reduction == REDUCTION_SUM ? BUILD(builder, OP_ABS, x) : x,
                               reduction, AXIS(value_rank(x) - 1), true);
    return FORMULA(builder, "x n: x / (n == 0 ? 1 : n)", x, norm);
}

static Value *import_binarizer(Import *import) {
    Value *x = import_input(import, 0);
    Value *reals =
        element_is_float(x->type.element) ? x : build_cast(import->builder, x, ELEMENT_FLOAT32);
    Value *is_above =
        build_with_scalar(import->builder, OP_GREATER, reals, import_real(import, "threshold", 0));
    return build_cast(import->builder, is_above, x->type.element);
}

static Value *import_imputer(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    bool is_float = element_is_float(x->type.element);
    import_ignore(import, "replaced_value_float replaced_value_int64");
    double missing =
        import_real(import, is_float ? "replaced_value_float" : "replaced_value_int64", 0);
    Value *fill = required_vector(
        import, is_float ? "imputed_value_floats" : "imputed_value_int64s", x->type.element);
    return isnan(missing) ? FORMULA(builder, "x fill: x == x ? x : fill", x, fill)
                          : BUILD(builder, OP_SELECT,
                                  build_with_scalar(builder, OP_EQUAL, x, missing), fill, x);
}

// Where the source would fail on an unknown category, this gives zeroes.
static Value *import_one_hot_encoder(Import *import) {
    Builder *builder = import->builder;
    Integers categories = import_integers(import, "cats_int64s");
    REQUIRE(import->context, categories.count, "its categories must be integers");
    import_ignore(import, "zeros");
    Value *x = build_cast(builder, import_input(import, 0), ELEMENT_INT64);
    Value *is_hot =
        BUILD(builder, OP_EQUAL, build_unsqueeze(builder, x, AXIS(value_rank(x))),
              build_integers(builder, ELEMENT_INT64, &SHAPE(dim_of((int64_t)categories.count)),
                             categories.items));
    return build_cast(builder, is_hot, ELEMENT_FLOAT32);
}

// A LabelEncoder's keys or values.
static Value *encoder_column(Import *import, const char *kind) {
    Arena *arena = import->context->arena;
    Integers integers = import_integers(import, string_format(arena, "%s_int64s", kind));
    Value *column =
        integers.count
            ? build_integers(import->builder, ELEMENT_INT64,
                             &SHAPE(dim_of((int64_t)integers.count)), integers.items)
            : onnx_number_vector(import, string_format(arena, "%s_floats", kind), ELEMENT_FLOAT32);
    REQUIRE(import->context, column, "its %s must be a list of integers or floats", kind);
    return column;
}

static Value *import_label_encoder(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "default_float default_int64 default_string");
    Value *keys = encoder_column(import, "keys"), *values = encoder_column(import, "values");
    REQUIRE(import->context, value_size(keys, 0) == value_size(values, 0),
            "it must have a value for each key");
    for (int64_t i = 0; i < value_size(keys, 0); i++)
        REQUIRE(import->context, !isnan(tensor_real(keys->constant, i)), "a key may not be NaN");
    Value *otherwise =
        values->type.element == ELEMENT_INT64
            ? build_integers(builder, ELEMENT_INT64, &(Shape){0},
                             &(int64_t){import_integer(import, "default_int64", -1)})
            : build_scalar_like(builder, values, import_real(import, "default_float", -0.0));
    return build_lookup(builder, keys, values, import_input(import, 0), otherwise);
}

static Value *import_feature_extractor(Import *import) {
    Builder *builder = import->builder;
    Value *x = onnx_ranked(import, 0, 1, MAX_RANK);
    if (value_rank(x) == 1)
        x = build_unsqueeze(builder, x, AXIS(0));
    return build_gather(builder, x, build_vector(builder, import_input(import, 1)),
                        value_rank(x) - 1);
}

static Value *import_zip_map(Import *import) {
    import_ignore(import, "classlabels_int64s classlabels_strings");
    notice(import->context, "'%s' is no list of maps, but a matrix with a column for each class",
           import->node->outputs.items[0]);
    return import_input(import, 0);
}

const ImportRow onnx_classical_imports[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", import_feature_extractor},
    {"ai.onnx.ml.Binarizer", import_binarizer},
    {"ai.onnx.ml.Imputer", import_imputer},
    {"ai.onnx.ml.LabelEncoder", import_label_encoder},
    {"ai.onnx.ml.LinearClassifier", import_linear_classifier},
    {"ai.onnx.ml.LinearRegressor", import_linear_regressor},
    {"ai.onnx.ml.Normalizer", import_normalizer},
    {"ai.onnx.ml.OneHotEncoder", import_one_hot_encoder},
    {"ai.onnx.ml.Scaler", import_scaler},
    {"ai.onnx.ml.ZipMap", import_zip_map},
    {NULL},
};
