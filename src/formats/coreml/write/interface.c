// Describes a function's features: its inputs, outputs and states.
#include "formats/coreml/write/writer.h"

// Core ML wants a default for every free size. Any two may have to be equal, so all but a batch get
// the same.
enum { DEFAULT_BATCH = 1, DEFAULT_FREE_SIZE = 64 };

Type coreml_feature_type(Context *context, const Type *type) {
    return (Type){type->element == ELEMENT_BOOL ? ELEMENT_INT32 : coreml_carrier(type->element),
                  coreml_feature_shape(context, &type->shape)};
}

// Adds a member to the JSON object from which the reader restores the interface.
static void record_original(Text *record, const char *feature, const char *name, const Type *type,
                            const ImageInput *image) {
    Context *context = arena_context(record->arena);
    text_format(record, "%s\"%s\": {\"name\": ", record->size > 1 ? ", " : "", feature);
    text_append_quoted(record, name);
    text_format(record, ", \"element\": \"%s\", \"shape\": [", element_name(type->element));
    for (int axis = 0; axis < type->shape.rank; axis++) {
        DimView view = dim_view(context, type->shape.dims[axis]);
        text_append(record, axis ? ", " : "");
        if (view.kind == DIM_INTEGER)
            text_format(record, "%lld", (long long)dim_value(type->shape.dims[axis]));
        else if (view.kind == DIM_SYMBOL)
            text_append_quoted(record, view.name);
        else
            text_append(record, "null");
    }
    text_append(record, "]");
    if (image) {
        const float *scales = image->scales, *biases = image->biases;
        text_format(record, ", \"image\": {\"channels_last\": %s, \"scale\": ",
                    image->channels_last ? "true" : "false");
        if (image_has_one_scale(image))
            text_format(record, "%.9g", (double)scales[0]);
        else
            text_format(record, "[%.9g, %.9g, %.9g]", (double)scales[0], (double)scales[1],
                        (double)scales[2]);
        text_format(record, ", \"bias\": [%.9g, %.9g, %.9g]}", (double)biases[0], (double)biases[1],
                    (double)biases[2]);
    }
    if (type->quantization) {
        REQUIRE(context, type->quantization->count == 1,
                "'%s' has more than one scale, which a Core ML feature can't keep", name);
        text_format(record, ", \"scale\": %.9g, \"zero_point\": %d",
                    (double)type->quantization->scales[0], type->quantization->zero_points[0]);
    }
    text_append(record, "}");
}

// The free size that every input with free sizes has as its first, and as no other; or else 0.
static Dim shared_batch(const Graph *graph) {
    Dim batch = dim_of(0);
    FOR_EACH (Value *, input, graph->inputs) {
        const Shape *shape = value_shape(input);
        if (shape_is_known(shape))
            continue;
        batch = dim_is(batch, 0) ? shape->dims[0] : batch;
        for (int axis = 0; axis < shape->rank; axis++)
            if (dim_is_known(batch) || dim_equal(shape->dims[axis], batch) != (axis == 0))
                return dim_of(0);
    }
    return batch;
}

// A tensor is indexed in 32 bits, and can't be empty.
static CoremlRange range_of_size(Context *context, const Shape *shape, int axis) {
    Interval range = dim_range(context, shape->dims[axis]);
    int64_t most = INT32_MAX;
    for (int i = 0; i < shape->rank; i++)
        most /= dim_is_known(shape->dims[i]) ? MAXIMUM(dim_value(shape->dims[i]), 1) : 1;
    if (dim_is_known(shape->dims[axis]))
        return (CoremlRange){.low = range.low, .high = range.low};
    int64_t low = MAXIMUM(range.low, 1);
    return (CoremlRange){.low = low, .high = MAXIMUM(MINIMUM(range.high, most), low)};
}

static CoremlArray *describe_array(const Graph *graph, const Type *type, bool is_input) {
    Context *context = graph->context;
    Arena *arena = context->arena;
    CoremlArray *array = NEW(arena, CoremlArray);
    array->data_type = type->element == ELEMENT_FLOAT32   ? ARRAY_FLOAT32
                       : type->element == ELEMENT_FLOAT16 ? ARRAY_FLOAT16
                                                          : ARRAY_INT32;
    if (!shape_is_known(&type->shape)) {
        if (!is_input)
            return array;
        array->ranges = NEW(arena, CoremlRanges);
    }
    for (int axis = 0; axis < type->shape.rank; axis++) {
        CoremlRange range = range_of_size(context, &type->shape, axis);
        bool is_batch =
            !axis && array->ranges && dim_equal(type->shape.dims[0], shared_batch(graph));
        int64_t size = is_batch ? DEFAULT_BATCH : DEFAULT_FREE_SIZE;
        PUSH(arena, array->shape, MINIMUM(MAXIMUM(size, range.low), range.high));
        if (array->ranges)
            PUSH(arena, array->ranges->ranges, range);
    }
    return array;
}

static CoremlFeature describe(Writer *writer, Text *record, const char *name, const Value *value,
                              bool is_input) {
    Context *context = writer->context;
    Type type = coreml_feature_type(writer->context, &value->type);
    REQUIRE(context, value_rank(value) <= COREML_MAX_RANK || shape_is_known(&type.shape),
            "'%s' has more than %d axes, so its free sizes must be fixed with --shape", name,
            COREML_MAX_RANK);
    CoremlFeature feature = {.name = coreml_unique_name(writer, name),
                             .type = NEW(writer->arena, CoremlFeatureType)};
    const ImageInput *image = is_input ? coreml_image_input(writer, value) : NULL;
    if (image)
        feature.type->image = image->feature;
    else
        feature.type->array = describe_array(value->graph, &type, is_input);
    if (!string_equal(feature.name, name))
        notice(context, "'%s' is called '%s' in Core ML", name, feature.name);
    if (!type_equal(&type, &value->type))
        notice(context, "'%s' is %s in Core ML, in place of %s", name, type_text(context, &type),
               type_text(context, &value->type));
    record_original(record, feature.name, name, &value->type, image);
    return feature;
}

static CoremlFeature describe_state(Writer *writer, const Value *before) {
    CoremlFeature feature = {.name = before->name, .type = NEW(writer->arena, CoremlFeatureType)};
    feature.type->state = NEW(writer->arena, CoremlState);
    feature.type->state->array = describe_array(before->graph, &before->type, true);
    return feature;
}

const char *coreml_describe(Writer *writer, const Graph *graph, CoremlFunction *function) {
    Arena *arena = writer->arena;
    Text record = {.arena = arena};
    text_append(&record, "{");
    for (size_t i = 0; i < graph_public_input_count(graph); i++) {
        const Value *input = graph->inputs.items[i];
        PUSH(arena, function->inputs, describe(writer, &record, input->name, input, true));
    }
    for (int i = 0; i < graph_public_output_count(graph); i++)
        PUSH(
            arena, function->outputs,
            describe(writer, &record, graph->output_names.items[i], graph_output(graph, i), false));
    for (size_t i = 0; i < graph_kept_state_count(graph); i++)
        PUSH(arena, function->states, describe_state(writer, state_before(graph, i)));
    text_append(&record, "}");
    return text_string(&record);
}
