// Svdf: a layer whose weights are the product of a part for features and a part for time.
#include "build/recurrence.h"
#include "build/shorthand.h"
#include "ops/rule.h"

#include <inttypes.h>

static void infer_svdf(Inference *inference) {
    Context *context = inference->context;
    static const char *const names[] = {"the input", "the feature weights", "the time weights",
                                        "the memory", "the bias"};
    static const int ranks[] = {2, 2, 2, 3, 1};
    const Dim *sizes[COUNT_OF(ranks)] = {0};
    infer_require_float(inference, SVDF_X, names[SVDF_X]);
    for (int i = 0; i < inference->input_count && inference->inputs[i]; i++) {
        infer_require_rank(inference, i, ranks[i], ranks[i], names[i]);
        sizes[i] = inference->inputs[i]->shape.dims;
    }
    const Dim *x = sizes[SVDF_X], *time = sizes[SVDF_TIME_WEIGHTS], *memory = sizes[SVDF_MEMORY];
    int64_t features = dim_required(context, time[0], "the number of features");
    int filters = inference->attributes.filters;
    REQUIRE(context, filters > 0 && features % filters == 0,
            "%" PRId64 " features don't make units of %d filters", features, filters);
    REQUIRE(context, dim_required(context, time[1], "the memory's length") > 0,
            "its memory can't be empty");
    Dim units = dim_of(features / filters);
    infer_same(inference, x[1], sizes[SVDF_FEATURE_WEIGHTS][1], "the numbers of inputs");
    infer_same(inference, time[0], sizes[SVDF_FEATURE_WEIGHTS][0], "the numbers of features");
    infer_same(inference, time[0], memory[1], "the numbers of features");
    infer_same(inference, time[1], memory[2], "the numbers of steps");
    infer_same(inference, x[0], memory[0], "the batch sizes of the input and the memory");
    if (sizes[SVDF_BIAS])
        infer_same(inference, units, sizes[SVDF_BIAS][0], "the numbers of units");
    Element element = infer_shared_element(inference, 0, inference->input_count);
    infer_output(inference, element, SHAPE(memory[0], units));
    infer_output(inference, element, inference->inputs[SVDF_MEMORY]->shape);
}

static Value *decompose_svdf(Builder *builder, const Node *node) {
    Value *memory = node_input(node, SVDF_MEMORY);
    int64_t steps = value_size(memory, 2);
    Value *features =
        BUILD(builder, OP_DENSE, node_input(node, SVDF_X), node_input(node, SVDF_FEATURE_WEIGHTS));
    Value *next =
        build_reshape(builder, build_limited(builder, features, node->attributes->cell_limit),
                      SHAPE(value_dim(memory, 0), value_dim(memory, 1), dim_of(1)));
    if (steps > 1)
        next =
            CONCAT(builder, 2, build_slice(builder, memory, 2, dim_of(1), dim_of(steps - 1)), next);
    Value *terms = BUILD(builder, OP_MULTIPLY, next, node_input(node, SVDF_TIME_WEIGHTS));
    Shape by_unit = *value_shape(node_output(node));
    shape_append(builder->context, &by_unit, dim_of(steps * node->attributes->filters));
    Value *y = build_reduce(builder, build_reshape(builder, terms, by_unit), REDUCTION_SUM, AXIS(2),
                            false);
    return BUNDLE(builder->context, build_present(builder, OP_ADD, y, node_input(node, SVDF_BIAS)),
                  next);
}

static double svdf_cost(const Node *node) {
    const Value *memory = node_input(node, SVDF_MEMORY);
    return (double)(value_size(memory, 0) * value_size(memory, 1)) *
           (double)(value_size(node_input(node, SVDF_X), 1) + value_size(memory, 2));
}

const OperatorRule svdf_rule = {.infer = infer_svdf,
                                .decompose = decompose_svdf,
                                .first_continued = SVDF_MEMORY,
                                .cost = svdf_cost};
