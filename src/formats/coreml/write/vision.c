// Image inputs and class labels, which Apple's Vision framework expects of a model.
#include "formats/coreml/write/writer.h"

#include <math.h>
#include <string.h>

const Setting coreml_write_settings[] = {
    {"image", "NAME", "make this input an image"},
    {"image-scale", "X", "multiply its pixels, from 0 to 255, by this"},
    {"image-bias", "X[,Y,Z]", "then add this, in the order of the model's channels"},
    {"image-bgr", NULL, "the model takes blue first"},
    {"labels", "FILE", "make a classifier, with a label on each line"},
    {0},
};

void coreml_check_image_flags(Writer *writer, const Signatures *signatures) {
    const Options *options = coreml_file(writer)->options;
    Strings names = option_texts(writer->context, options, "image");
    if (!names.count && (option_text(options, "image-scale") ||
                         option_text(options, "image-bias") || option_text(options, "image-bgr")))
        fail_usage(writer->context, "say with --image which input is an image");
    Strings inputs = {0};
    FOR_EACH (Signature, signature, *signatures)
        PUSH_ALL(writer->arena, inputs, graph_input_names(signature.graph).items,
                 graph_own_input_count(signature.graph));
    for (size_t i = 0; i < names.count; i++)
        if (!strings_have(inputs, names.items[i]))
            fail_usage(writer->context, "--image names '%s', which is no input; the inputs are: %s",
                       names.items[i], string_join(writer->arena, inputs.items, inputs.count));
}

static bool counts_colors(Dim size) {
    return dim_is(size, 1) || dim_is(size, 3);
}

static void read_preprocessing(Writer *writer, ImageInput *image, size_t channels) {
    image->scale =
        (float)option_real(writer->context, coreml_file(writer)->options, "image-scale", 1);
    if (!isnormal(image->scale))
        fail_usage(writer->context, "--image-scale must be a finite number other than 0");
    const char *text = option_text(coreml_file(writer)->options, "image-bias");
    Strings parts = string_split(writer->arena, text ? text : "0", ',');
    for (size_t i = 0; i < channels; i++) {
        double bias = 0;
        if ((parts.count != 1 && parts.count != channels) ||
            !string_to_real(parts.items[i % parts.count], &bias) || !isfinite((float)bias))
            fail_usage(writer->context, "--image-bias takes one number, or one for each channel");
        image->biases[i] = (float)bias;
    }
}

const ImageInput *coreml_image_input(Writer *writer, const Value *input) {
    Context *context = writer->context;
    Strings names = option_texts(context, coreml_file(writer)->options, "image");
    PUSH(writer->arena, names, NULL);
    if (string_index(names.items, input->name) < 0)
        return NULL;
    const Shape *shape = value_shape(input);
    REQUIRE(context,
            shape->rank == 4 && shape_is_known(shape) && dim_is(shape->dims[0], 1) &&
                (counts_colors(shape->dims[1]) || counts_colors(shape->dims[3])) &&
                element_is_float(input->type.element),
            "'%s' is %s, but an image must be floats of a fixed shape, with a batch of 1 and with "
            "1 or 3 channels",
            input->name, type_text(context, &input->type));
    ImageInput *image = NEW(writer->arena, ImageInput);
    image->channels_last = !counts_colors(shape->dims[1]);
    image->pixels =
        (Type){ELEMENT_FLOAT32,
               image->channels_last ? shape_permuted(shape, PERMUTATION(0, 3, 1, 2)) : *shape};
    const Dim *sizes = image->pixels.shape.dims;
    image->feature = NEW(writer->arena, CoremlImage);
    image->feature->height = dim_value(sizes[2]);
    image->feature->width = dim_value(sizes[3]);
    image->feature->color_space = dim_is(sizes[1], 1) ? COLOR_GRAY
                                  : option_text(coreml_file(writer)->options, "image-bgr")
                                      ? COLOR_BGR
                                      : COLOR_RGB;
    read_preprocessing(writer, image, (size_t)dim_value(sizes[1]));
    return image;
}

Operand *coreml_preprocess(Writer *writer, const ImageInput *image, Operand *pixels) {
    Type type = image->pixels;
    Tensor biases = {
        ELEMENT_FLOAT32, 3, {dim_value(type.shape.dims[1]), 1, 1}, {1, 1, 1}, image->biases};
    Operand *x = EMIT(writer, "mul", type, {"x", pixels}, {"y", coreml_real(writer, image->scale)});
    x = EMIT(writer, "add", type, {"x", x}, {"y", coreml_tensor(writer, &biases)});
    return image->channels_last ? coreml_transpose(writer, x, PERMUTATION(0, 2, 3, 1)) : x;
}

static Bytes without_trailing_blanks(const char *line) {
    size_t size = strlen(line);
    while (size && strchr(" \t\r", line[size - 1]))
        size--;
    return (Bytes){(const uint8_t *)line, size};
}

// A list value with a string for each line of a file.
static MilValue *read_labels(Context *context, const char *path) {
    Arena *arena = context->arena;
    Bytes content = file_map(context, path);
    Location outer = context->location;
    context->location = (Location){.file = path};
    const char *text = string_from_bytes(arena, text_of_file(context, content));
    Strings lines = string_split(arena, text, strchr(text, '\n') ? '\n' : '\r');
    context->location = outer;
    while (lines.count && !without_trailing_blanks(lines.items[lines.count - 1]).size)
        lines.count--;
    MilValue *labels = NEW(arena, MilValue);
    labels->immediate = NEW(arena, MilImmediate);
    MilList *list = labels->immediate->list = NEW(arena, MilList);
    for (size_t i = 0; i < lines.count; i++) {
        Bytes label = without_trailing_blanks(lines.items[i]);
        PUSH(arena, list->values, *coreml_string_value(arena, string_from_bytes(arena, label)));
    }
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
    const char *path = option_text(coreml_file(writer)->options, "labels");
    if (!path)
        return;
    MilValue *labels = read_labels(writer->context, path);
    const Value *output = graph_output(graph, 0);
    int64_t count = labels->type->list->length->constant->size;
    REQUIRE(writer->context,
            element_is_float(output->type.element) &&
                dim_is(shape_count(writer->context, value_shape(output)), count),
            "'%s' has %lld labels, but the first output is %s", path, (long long)count,
            type_text(writer->context, &output->type));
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
