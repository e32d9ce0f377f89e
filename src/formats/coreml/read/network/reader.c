// Reads the neural networks that came before ML Programs: their interface and preprocessing.
#include "formats/coreml/read/network/operands.h"
#include "import/message_attributes.h"

static Value *preprocessed(CoremlReader *reader, const NetPreprocessing *step,
                           const CoremlImage *image, Value *x) {
    Builder *builder = reader->builder;
    if (step->has.mean_image) {
        int64_t sizes[] = {value_size(x, 0), image->height, image->width};
        Tensor mean = tensor_borrow(reader->context, ELEMENT_FLOAT32, 3, sizes,
                                    PROTO_ARRAY_BYTES(step->mean_image->values));
        return BUILD(builder, OP_SUBTRACT, x, build_constant(builder, &mean));
    }
    const NetScaler *scaler = step->scaler;
    float biases[] = {scaler->red, scaler->green, scaler->blue};
    Shape shape = SIZES(3, 1, 1);
    if (image->color_space == COLOR_BGR) {
        biases[0] = scaler->blue;
        biases[2] = scaler->red;
    } else if (image->color_space != COLOR_RGB) {
        biases[0] = scaler->gray;
        shape = SIZES(1, 1, 1);
    }
    // A scale that is not set is 1.
    return build_affine(builder, x,
                        scaler->scale == 0 ? NULL : build_scalar_like(builder, x, scaler->scale),
                        build_floats(builder, ELEMENT_FLOAT32, &shape, biases));
}

static Value *network_input(CoremlReader *reader, const Network *network, size_t index) {
    Builder *builder = reader->builder;
    const CoremlFeature *feature = &reader->model->description->inputs.items[index];
    Value *x = build_cast(builder, coreml_read_input(reader, feature), ELEMENT_FLOAT32);
    if (feature->type->has.image) {
        FOR_EACH_ITEM (const NetPreprocessing, step, network->preprocessing)
            if (*step->feature ? string_equal(step->feature, feature->name) : index == 0)
                x = preprocessed(reader, step, feature->type->image, x);
        bool has_sequence = network->exact_arrays && !network->exact_images;
        return build_unsqueeze(builder, x, axes_range(0, has_sequence ? 2 : 1));
    }
    if (network->exact_arrays)
        return x;
    REQUIRE(reader->context, value_rank(x) == 1 || value_rank(x) == 3,
            "the input '%s' has %d axes instead of 1 or 3", feature->name, value_rank(x));
    return build_unsqueeze(builder, x, value_rank(x) == 1 ? AXIS(0) | AXIS(2) | AXIS(3) : AXIS(0));
}

static Value *network_output(CoremlReader *reader, const char *name, Value *y) {
    const CoremlDescription *description = reader->model->description;
    bool is_vector = dim_is(value_dim(y, -1), 1) && dim_is(value_dim(y, -2), 1);
    for (size_t i = 0; i < description->outputs.count; i++)
        if (string_equal(description->outputs.items[i].name, name))
            is_vector &= description->outputs.items[i].type->array->shape.count != 3;
    Axes sequence = dim_is(value_dim(y, 0), 1) ? AXIS(0) : 0;
    return build_squeeze(reader->builder, y, is_vector ? sequence | AXIS(2) | AXIS(3) : sequence);
}

// A kind that the schema lacks goes by its number.
static const char *layer_kind(Arena *arena, const NetLayer *layer) {
    const ProtoField *kind = coreml_net_kind(layer);
    if (kind)
        return string_format(arena, "%s layer", kind->name);
    return string_format(arena, "layer of the kind %u",
                         layer->header.unknown ? layer->header.unknown->number : 0);
}

static void expose_fields(Import *import) {
    const NetLayer *layer = import->node->data;
    attributes_from_binary(import, layer->header.source, "1 2 3 4 5 10");
}

static const char *probabilities_source(Context *context, const Network *network) {
    if (*network->probabilities)
        return network->probabilities;
    size_t count = network->layers.count;
    REQUIRE(context, count && network->layers.items[count - 1].outputs.count,
            "the classifier has no layers");
    return network->layers.items[count - 1].outputs.items[0];
}

void coreml_read_network(CoremlReader *reader) {
    Context *context = reader->context;
    const Network *network = reader->network;
    const CoremlDescription *description = reader->model->description;
    for (size_t i = 0; i < description->inputs.count; i++)
        scope_define(reader->scope, description->inputs.items[i].name,
                     network_input(reader, network, i));
    SourceGraph graph = {
        NEW_ARRAY(context->arena, SourceNode, network->layers.count), network->layers.count,
        (const ImportRow *const[]){COREML_NETWORK_TABLES, NULL}, reader, .expose = expose_fields};
    for (size_t i = 0; i < network->layers.count; i++) {
        const NetLayer *layer = &network->layers.items[i];
        graph.nodes[i] = (SourceNode){layer->name, layer_kind(context->arena, layer), layer->inputs,
                                      layer->outputs, .data = layer};
    }

    Strings wanted = coreml_wanted(reader), sources = {0};
    bool *classifies = NEW_ARRAY(context->arena, bool, wanted.count);
    for (size_t i = 0; i < wanted.count; i++) {
        classifies[i] = reader->model->has.classifier &&
                        (string_equal(wanted.items[i], description->class_name) ||
                         string_equal(wanted.items[i], description->probabilities_name));
        PUSH(context->arena, sources,
             classifies[i] ? probabilities_source(context, network) : wanted.items[i]);
    }
    Values values = source_import(reader->reading, &graph, reader->scope, sources);
    for (size_t i = 0; i < wanted.count; i++) {
        Value *y = values.items[i];
        if (classifies[i])
            y = build_reshape(reader->builder, y, SHAPE(shape_count(context, value_shape(y))));
        else if (!network->exact_arrays && value_rank(y) == 4)
            y = network_output(reader, wanted.items[i], y);
        if (classifies[i] && string_equal(wanted.items[i], description->class_name))
            y = coreml_classify(reader, y, network->string_labels->values,
                                network->integer_labels->values);
        values.items[i] = y;
    }
    coreml_finish(reader, wanted, values);
}
