// The inputs, parameters and constants of a model.
#include "formats/cntk/read/reader.h"

static ProtoIntegers stored_sizes(Context *context, const CntkTensor *variable) {
    return cntk_get(context, variable->variable, "shape", CNTK_SHAPE)->shape->sizes;
}

// The steps if it has them, and else the batch. NULL if it has neither.
static const CntkAxis *first_dynamic_axis(Context *context, const CntkTensor *input) {
    const CntkList *axes = cntk_get(context, input->variable, "dynamic_axis", CNTK_LIST)->list;
    return axes->values.count ? axes->values.items[0].axis : NULL;
}

static bool has_unknown_axes(Context *context, const CntkTensor *input) {
    const CntkAxis *axis = first_dynamic_axis(context, input);
    return axis && axis->index == CNTK_UNKNOWN_AXES;
}

// How many more axes than its static ones --shape gives the input; 0 without that flag.
static int requested_dynamic_rank(const Reading *reading, const CntkTensor *input) {
    int64_t rank = 0;
    FOR_EACH_ITEM (const ShapeRequest, request, reading->shapes)
        if (!request->name || string_equal(request->name, input->name))
            rank = request->shape.rank - (int64_t)stored_sizes(reading->context, input).count;
    return rank == CNTK_BATCH || rank == CNTK_SEQUENCES ? (int)rank : 0;
}

void cntk_settle_dynamic_axes(const Reading *reading, CntkTensor *input) {
    int requested = requested_dynamic_rank(reading, input);
    if (requested && (requested < input->dynamic_rank || has_unknown_axes(reading->context, input)))
        input->dynamic_rank = requested;
}

static Shape declared_shape(Context *context, const CntkTensor *input) {
    Shape shape = {0};
    if (input->dynamic_rank >= CNTK_BATCH)
        shape_append(context, &shape, dim_symbol(context, "batch"));
    if (input->dynamic_rank == CNTK_SEQUENCES) {
        const char *name = first_dynamic_axis(context, input)->name;
        bool is_usual = !*name || string_equal(name, "defaultDynamicAxis");
        shape_append(context, &shape, dim_symbol(context, is_usual ? "steps" : name));
    }
    ProtoIntegers sizes = stored_sizes(context, input);
    for (size_t i = sizes.count; i-- > 0;) {
        REQUIRE(context, sizes.items[i] != CNTK_UNKNOWN_SHAPE,
                "'%s' is a placeholder without a shape: apply the model to an input before saving "
                "it",
                input->name);
        const char *name = string_format(context->arena, "%s_%d", input->name, shape.rank);
        shape_append(context, &shape,
                     sizes.items[i] < 0 ? dim_symbol(context, name)
                                        : dim_checked(context, sizes.items[i]));
    }
    return shape;
}

static Value *declare_input(Reading *reading, const CntkTensor *input) {
    Context *context = reading->context;
    Shape shape = declared_shape(context, input);
    REQUIRE(context, !has_unknown_axes(context, input) || requested_dynamic_rank(reading, input),
            "the file doesn't say whether '%s' is a sequence; give --shape with the batch, any "
            "steps, and the other sizes of %s",
            input->name, shape_text(context, &shape));
    // A placeholder may have no type either.
    int64_t data_type = cntk_get(context, input->variable, "data_type", CNTK_SIZE)->size;
    Element element = data_type ? cntk_element(context, data_type) : ELEMENT_FLOAT32;
    return reading_input(reading, input->name, element, &shape, NULL);
}

Value *cntk_find_variable(void *reader, Scope *scope, const char *name) {
    const CntkNetwork *network = reader;
    Context *context = network->reading->context;
    const CntkTensor *tensor = map_get(&network->tensors, name);
    if (!tensor || !tensor->variable)
        return NULL;
    if (tensor->is_input)
        return declare_input(network->reading, tensor);
    Tensor stored =
        cntk_tensor(context, cntk_get(context, tensor->variable, "value", CNTK_ARRAY)->array);
    return build_constant(scope->builder, &stored);
}
