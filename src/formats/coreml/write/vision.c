// Image inputs and class labels, which Apple's Vision framework expects of a model.
#include "formats/coreml/write/writer.h"

const ImageInput *coreml_image_input(Writer *writer, const Value *input) {
    Context *context = writer->context;
    const InterfaceRequest *request = coreml_file(writer)->request;
    if (!strings_have(request->images.names, interface_source_name(request, input->name)))
        return NULL;
    const Shape *shape = value_shape(input);
    ImageLayout layout = image_layout(shape);
    REQUIRE(context,
            shape_is_known(shape) && layout.channel_axis >= 0 && layout.channels <= 3 &&
                (shape->rank == 3 || dim_is(shape->dims[0], 1)),
            "'%s' is %s, but an image must be of a fixed shape, with a batch of 1 and with 1 or 3 "
            "channels",
            input->name, type_text(context, &input->type));
    PixelScaling scaling = metadata_scaling(input->graph, input->name);
    ImageInput *image = NEW(writer->arena, ImageInput);
    image->channels_last = layout.channel_axis > layout.height_axis;
    image->feature = NEW(writer->arena, CoremlImage);
    image->feature->height = value_size(input, layout.height_axis);
    image->feature->width = value_size(input, layout.height_axis + 1);
    image->feature->color_space = layout.channels == 1 ? COLOR_GRAY
                                  : scaling.is_bgr     ? COLOR_BGR
                                                       : COLOR_RGB;
    image->pixels = (Type){
        ELEMENT_FLOAT32, SIZES(1, layout.channels, image->feature->height, image->feature->width)};
    for (size_t i = 0; i < COUNT_OF(image->scales); i++) {
        image->scales[i] = (float)(1 / scaling.deviation[i]);
        image->biases[i] = (float)(-scaling.mean[i] / scaling.deviation[i]) + 0.0F;
    }
    return image;
}

Operand *coreml_preprocess(Writer *writer, const ImageInput *image, Operand *pixels) {
    Type type = image->pixels;
    Tensor biases = {
        ELEMENT_FLOAT32, 3, {dim_value(type.shape.dims[1]), 1, 1}, {1, 1, 1}, image->biases};
    Tensor scales = biases;
    scales.data = image->scales;
    Operand *factor = image_has_one_scale(image) ? coreml_real(writer, image->scales[0])
                                                 : coreml_tensor(writer, &scales);
    Operand *x = EMIT(writer, "mul", type, {"x", pixels}, {"y", factor});
    x = EMIT(writer, "add", type, {"x", x}, {"y", coreml_tensor(writer, &biases)});
    return image->channels_last ? coreml_transpose(writer, x, PERMUTATION(0, 2, 3, 1)) : x;
}

// A list value with a string for each.
static MilValue *labels_value(Arena *arena, Strings lines) {
    MilValue *labels = NEW(arena, MilValue);
    labels->immediate = NEW(arena, MilImmediate);
    MilList *list = labels->immediate->list = NEW(arena, MilList);
    FOR_EACH (const char *, line, lines)
        PUSH(arena, list->values, *coreml_string_value(arena, line));
    labels->type = NEW(arena, MilType);
    MilListType *type = labels->type->list = NEW(arena, MilListType);
    type->item = coreml_string_value(arena, "")->type;
    type->length = NEW(arena, MilDimension);
    type->length->constant = NEW(arena, MilKnownSize);
    type->length->constant->size = (int64_t)lines.count;
    return labels;
}

static const char *add_output(Writer *writer, CoremlFunction *description, MilVariable *variable,
                              const char *name, CoremlFeatureType type) {
    variable->name = coreml_unique_name(writer, name);
    PUSH(writer->arena, coreml_file(writer)->scope->block.outputs, variable->name);
    PUSH(writer->arena, description->outputs,
         (CoremlFeature){.name = variable->name,
                         .type = COPY_ARRAY(writer->arena, CoremlFeatureType, &type, 1)});
    return variable->name;
}

void coreml_add_classifier(Writer *writer, const Graph *graph, CoremlFunction *description) {
    Arena *arena = writer->arena;
    const InterfaceRequest *request = coreml_file(writer)->request;
    int index = request->labels_path ? output_of_classes(graph, request->labels.count) : -1;
    const Value *output = index < 0 ? NULL : graph_output(graph, index);
    if (!output || !element_is_float(output->type.element) ||
        !dim_is(shape_count(writer->context, value_shape(output)),
                (int64_t)request->labels.count)) {
        if (request->labels_path)
            notice(
                writer->context,
                "no output is one list of %zu float scores, so the package is no classifier; the "
                "labels are in its metadata, as '" METADATA_LABELS "'",
                request->labels.count);
        return;
    }
    MilValue *labels = labels_value(arena, request->labels);
    Operand *results =
        coreml_emit(writer, "classify", (Type[]){{ELEMENT_NONE}, {ELEMENT_NONE}}, 2,
                    ARGUMENTS({"probabilities", coreml_cast(writer, coreml_operand(writer, output),
                                                            ELEMENT_FLOAT32)}));
    MilArgument *classes = NEW(arena, MilArgument);
    PUSH(arena, classes->bindings, (MilBinding){.value = labels});
    MilOperation *classify = coreml_last_operation(writer);
    PUSH(arena, classify->inputs, (MilInput){.key = "classes", .value = classes});

    MilDictionaryType *dictionary = NEW(arena, MilDictionaryType);
    dictionary->key = results[0].variable->type;
    dictionary->value = results[1].variable->type;
    dictionary->value->tensor->data_type = MIL_FLOAT64;
    results[1].variable->type = NEW(arena, MilType);
    results[1].variable->type->dictionary = dictionary;
    CoremlDictionary *keys = NEW(arena, CoremlDictionary);
    keys->has.string_keys = true;
    description->class_name = add_output(writer, description, results[0].variable, "classLabel",
                                         (CoremlFeatureType){.has.string = true});
    description->probabilities_name =
        add_output(writer, description, results[1].variable, "classLabel_probs",
                   (CoremlFeatureType){.dictionary = keys});
}
