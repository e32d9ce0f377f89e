// Core ML: finding the model in a package or a file, and reading its interface.
#include "formats/format.h"
#include "formats/coreml/read/reader.h"
#include "formats/coreml/write/writer.h"

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (!content.size)
        return file_exists(context, path_join(context, path, "Manifest.json")) ? SURELY_THIS_FORMAT
                                                                               : NOT_THIS_FORMAT;
    // A version, a description, and the model itself under a high number.
    bool has_version = false, has_description = false, has_model = false;
    for (ProtoRecord record; proto_take_record(&content, &record);) {
        has_version |= record.number == 1 && record.wire == WIRE_VARINT;
        has_description |= record.number == 2 && record.wire == WIRE_DELIMITED;
        has_model |= record.number >= 200 && record.wire == WIRE_DELIMITED;
    }
    return has_version && has_description && has_model && !content.size ? SURELY_THIS_FORMAT
                                                                        : NOT_THIS_FORMAT;
}

static const char *model_in_package(Context *context, const char *package) {
    Json manifest =
        json_parse(context, file_map(context, path_join(context, package, "Manifest.json")));
    const char *root = json_string(json_get(manifest, "rootModelIdentifier"));
    Json item = json_get(json_get(manifest, "itemInfoEntries"), root);
    return path_inside(context, package,
                       path_join(context, "Data", json_string(json_get(item, "path"))));
}

static const CoremlFunction *choose_function(Reading *reading, const CoremlDescription *model) {
    Arena *arena = reading->context->arena;
    Strings names = {0};
    FOR_EACH_ITEM (const CoremlFunction, function, model->functions)
        PUSH(arena, names, function->name);
    int chosen = reading_choose_signature(reading, names, model->usual_function);
    if (chosen >= 0)
        return &model->functions.items[chosen];
    CoremlFunction *only = NEW(arena, CoremlFunction);
    PUSH_ALL(arena, only->inputs, model->inputs.items, model->inputs.count);
    PUSH_ALL(arena, only->outputs, model->outputs.items, model->outputs.count);
    PUSH_ALL(arena, only->states, model->states.items, model->states.count);
    return only;
}

static void read_metadata(CoremlReader *reader) {
    Context *context = reader->context;
    const CoremlMetadata *metadata = reader->model->description->metadata;
    FOR_EACH_ITEM (const CoremlEntry, entry, metadata->entries) {
        Bytes text = bytes_of_string(entry->value);
        if (string_equal(entry->key, coreml_interface_key(context->arena, reader->interface->name)))
            reader->originals = json_parse(context, text);
        else if (!string_starts_with(entry->key, COREML_INTERFACE_KEY))
            PUSH(context->arena, reader->builder->graph->metadata,
                 (Metadata){NULL, entry->key, text});
    }
    const char *fields[FIELD_COUNT] = {metadata->description, metadata->author, metadata->license,
                                       metadata->version};
    for (Field field = 0; field < FIELD_COUNT; field++)
        if (!metadata_field(reader->builder->graph, field))
            metadata_offer(reader->builder->graph, field_key(field), fields[field]);
}

static const char *original_name(const CoremlReader *reader, const char *feature) {
    return json_string_or(json_find(json_find(reader->originals, feature), "name"), feature);
}

static Type original_type(Context *context, Json original) {
    const char *element = json_string(json_get(original, "element"));
    Type type = {element_named(element)};
    REQUIRE(context, type.element, "the metadata has the unknown element type '%s'", element);
    Json sizes = json_get(original, "shape");
    for (size_t i = 0; i < json_count(sizes); i++) {
        Json size = json_at(sizes, i);
        shape_append(context, &type.shape,
                     json_is_null(size)               ? dim_fresh(context, "size", ANY_SIZE)
                     : json_kind(size) == JSON_STRING ? dim_symbol(context, json_string(size))
                                                      : dim_checked(context, json_integer(size)));
    }
    if (!json_is_null(json_find(original, "scale")))
        type.quantization = quantization_single(context, type.element,
                                                (float)json_real(json_get(original, "scale")),
                                                json_integer(json_get(original, "zero_point")));
    return type;
}

static bool size_is_free(const CoremlArray *array, size_t axis) {
    bool is_free = axis < array->ranges->ranges.count &&
                   array->ranges->ranges.items[axis].low != array->ranges->ranges.items[axis].high;
    for (size_t i = 0; i < array->choices->shapes.count; i++) {
        const ProtoIntegers *sizes = &array->choices->shapes.items[i].values;
        is_free |= axis < sizes->count && sizes->items[axis] != array->shape.items[axis];
    }
    return is_free;
}

static Dim feature_size(Context *context, int64_t size, bool is_free) {
    return is_free ? dim_fresh(context, "size", ANY_SIZE) : dim_checked(context, size);
}

static Type feature_type(Context *context, const CoremlFeature *feature) {
    const CoremlImage *image = feature->type->image;
    const CoremlArray *array = feature->type->array;
    if (feature->type->has.image) {
        bool is_free = image->has.choices || image->has.ranges;
        bool has_colors = image->color_space == COLOR_RGB || image->color_space == COLOR_BGR;
        notice(context, "the image '%s' is taken as [channels, height, width]%s", feature->name,
               image->color_space == COLOR_BGR ? ", with blue first" : "");
        Type type = {has_colors || image->color_space == COLOR_GRAY ? ELEMENT_UINT8
                                                                    : ELEMENT_FLOAT32,
                     SIZES(has_colors ? 3 : 1)};
        shape_append(context, &type.shape, feature_size(context, image->height, is_free));
        shape_append(context, &type.shape, feature_size(context, image->width, is_free));
        return type;
    }
    REQUIRE(context, feature->type->has.array, "the input '%s' is neither an array nor an image",
            feature->name);
    Type type = {array->data_type == ARRAY_INT32 ? ELEMENT_INT32 : ELEMENT_FLOAT32};
    if (array->data_type == ARRAY_FLOAT64)
        notice(context, "float64 is narrowed to float32, in which Core ML computes too");
    for (size_t axis = 0; axis < array->shape.count; axis++)
        shape_append(context, &type.shape,
                     feature_size(context, array->shape.items[axis], size_is_free(array, axis)));
    return type;
}

// The pixels from which the package's preprocessing makes the original input `x`.
static Value *pixels_for(Builder *builder, Value *x, Json image) {
    REQUIRE(builder->context, value_rank(x) == 3 || value_rank(x) == 4,
            "an image input must have three or four axes");
    x = build_cast(builder, x, ELEMENT_FLOAT32);
    x = value_rank(x) == 3 ? build_unsqueeze(builder, x, AXIS(0)) : x;
    x = json_boolean(json_get(image, "channels_last")) ? build_move_axis(builder, x, 3, 1) : x;
    Json scale = json_get(image, "scale");
    double biases[3], scales[3];
    for (size_t i = 0; i < COUNT_OF(biases); i++) {
        biases[i] = json_real(json_at(json_get(image, "bias"), i));
        scales[i] = json_real(json_kind(scale) == JSON_ARRAY ? json_at(scale, i) : scale);
    }
    Shape shape = SIZES(value_size(x, 1) == 1 ? 1 : 3, 1, 1);
    x = BUILD(builder, OP_SUBTRACT, x, build_reals(builder, ELEMENT_FLOAT32, &shape, biases));
    x = BUILD(builder, OP_DIVIDE, x, build_reals(builder, ELEMENT_FLOAT32, &shape, scales));
    return build_squeeze(builder, x, AXIS(0));
}

Value *coreml_read_input(CoremlReader *reader, const CoremlFeature *feature) {
    Builder *builder = reader->builder;
    Json original = json_find(reader->originals, feature->name);
    Type type = json_is_null(original) ? feature_type(reader->context, feature)
                                       : original_type(reader->context, original);
    Value *x = reading_input(reader->reading, original_name(reader, feature->name), type.element,
                             &type.shape, type.quantization);
    if (!json_is_null(json_find(original, "image")))
        return pixels_for(builder, x, json_find(original, "image"));
    if (feature->type->has.image && x->type.element == ELEMENT_UINT8) {
        PixelScaling pixels = UNSCALED_PIXELS;
        pixels.is_bgr = feature->type->image->color_space == COLOR_BGR;
        metadata_set_scaling(builder->graph, feature->name, &pixels, 1);
    }
    if (x->type.quantization)
        x = BUILD(builder, OP_REINTERPRET, x);
    int64_t code = feature->type->array->data_type;
    x = build_cast(builder, x,
                   code == ARRAY_INT32     ? ELEMENT_INT32
                   : code == ARRAY_FLOAT16 ? coreml_half(reader)
                                           : ELEMENT_FLOAT32);
    return build_reshape(builder, x, coreml_feature_shape(reader->context, value_shape(x)));
}

Strings coreml_wanted(CoremlReader *reader) {
    Arena *arena = reader->context->arena;
    Strings all = {0}, wanted = {0}, asked = reader->reading->outputs;
    FOR_EACH_ITEM (const CoremlFeature, feature, reader->interface->outputs) {
        const char *name = feature->name;
        // What the writer has added was no output of the original.
        if (json_is_null(reader->originals) || !json_is_null(json_find(reader->originals, name)))
            PUSH(arena, all, name);
    }
    for (size_t i = 0; i < asked.count; i++) {
        const char *name = asked.items[i];
        for (size_t j = 0; j < all.count; j++)
            name = string_equal(original_name(reader, all.items[j]), asked.items[i]) ? all.items[j]
                                                                                     : name;
        PUSH(arena, wanted, name);
    }
    return asked.count ? wanted : all;
}

static Value *restored(CoremlReader *reader, Value *x, Json original) {
    Builder *builder = reader->builder;
    Type type = original_type(reader->context, original);
    bool is_same = type.shape.rank > 0 && type.shape.rank <= COREML_MAX_RANK;
    x = build_cast(builder, is_same ? x : build_reshape(builder, x, type.shape), type.element);
    if (!type.quantization)
        return x;
    return build_reinterpret(builder, x, type.quantization);
}

void coreml_finish(CoremlReader *reader, Strings features, Values values) {
    Strings names = {0};
    for (size_t i = 0; i < features.count; i++) {
        Json original = json_find(reader->originals, features.items[i]);
        if (!json_is_null(original))
            values.items[i] = restored(reader, values.items[i], original);
        PUSH(reader->context->arena, names, original_name(reader, features.items[i]));
    }
    reading_finish(reader->reading, values.items, names.items, names.count);
}

Value *coreml_classify(CoremlReader *reader, Value *probabilities, Strings texts,
                       ProtoIntegers numbers) {
    Text labels = {.arena = reader->context->arena};
    text_append(&labels, "[");
    for (size_t i = 0; i < texts.count + numbers.count; i++) {
        text_append(&labels, i ? ", " : "");
        if (i < texts.count)
            text_append_quoted(&labels, texts.items[i]);
        else
            text_format(&labels, "%lld", (long long)numbers.items[i - texts.count]);
    }
    text_append(&labels, "]");
    metadata_remove(reader->builder->graph, "", METADATA_LABELS);
    metadata_offer(reader->builder->graph, METADATA_LABELS, text_string(&labels));
    notice(reader->context, "the class is given as an index into the metadata 'class_labels'");
    return BUILD_WITH(
        reader->builder, OP_ARG_REDUCE,
        ATTRIBUTES(.axis = axis_checked(reader->context, -1, value_rank(probabilities)),
                   .reduction = REDUCTION_MAXIMUM, .element = ELEMENT_INT32,
                   .keep_dims = value_rank(probabilities) == 1),
        probabilities);
}

static void read_model(Reading *reading) {
    Context *context = reading->context;
    bool is_package = folder_exists(context, reading->path);
    const char *path = is_package ? model_in_package(context, reading->path) : reading->path;
    const CoremlModel *model =
        proto_decode(context->arena, SCHEMA(CoremlModel),
                     is_package ? file_map(context, path) : reading->content);
    CoremlReader reader = {context,
                           reading,
                           reading->builder,
                           model,
                           choose_function(reading, model->description),
                           model->has.network      ? model->network
                           : model->has.classifier ? model->classifier
                           : model->has.regressor  ? model->regressor
                                                   : NULL,
                           path_folder(context, path),
                           .originals = {context},
                           .scope = scope_create(reading->builder, NULL),
                           .constants = {context->arena},
                           .files = {context->arena},
                           .written_states = {context->arena}};
    read_metadata(&reader);
    REQUIRE(
        context, model->has.program || reader.network,
        "this Core ML model is neither an ML Program nor a neural network; take the network out "
        "of a pipeline first");
    if (model->has.program)
        coreml_read_program(&reader);
    else
        coreml_read_network(&reader);
}

static const Setting read_settings[] = {
    {"signature", "NAME", "take only this function, of a model that has several"},
    {0},
};

const Format coreml_format = {
    .name = "coreml",
    .title = "Core ML",
    .endings = ".mlpackage .mlmodel",
    .read_settings = read_settings,
    .detect = detect,
    .read = read_model,
    .operators = (const ImportRow *const[]){COREML_PROGRAM_TABLES, COREML_NETWORK_TABLES, NULL},
    .target = coreml_target,
    .holds_signatures = true,
    .holds_metadata = true,
    .write = coreml_write,
};
