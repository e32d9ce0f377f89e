// The .params file: a list of arrays, and then a list of their names.
#include "formats/mxnet/read/reader.h"
#include "wire/cursor.h"

#include <string.h>

enum { LIST_MAGIC = 0x112 };
// An array without one of these begins with its rank, and has 32-bit sizes.
#define ARRAY_VERSION_1 UINT32_C(0xf993fac8) // 64-bit sizes
#define ARRAY_VERSION_2 UINT32_C(0xf993fac9) // also a storage type
#define ARRAY_VERSION_3 UINT32_C(0xf993faca) // rank 0 is a scalar, and no longer an absent array

typedef struct {
    Cursor cursor;
    Map *tensors;
} Parser;

Element mxnet_element(Context *context, int64_t flag) {
    static const Element elements[] = {ELEMENT_FLOAT32, ELEMENT_FLOAT64, ELEMENT_FLOAT16,
                                       ELEMENT_UINT8,   ELEMENT_INT32,   ELEMENT_INT8,
                                       ELEMENT_INT64,   ELEMENT_BOOL};
    REQUIRE(context, flag >= 0 && flag < (int64_t)COUNT_OF(elements),
            "it has an array of the unknown type %lld", (long long)flag);
    return elements[flag];
}

// NULL for an absent one.
static const Tensor *take_array(Cursor *cursor) {
    Context *context = cursor->context;
    uint64_t version = cursor_take_number(cursor, 4);
    bool has_version = version >= ARRAY_VERSION_1 && version <= ARRAY_VERSION_3;
    if (has_version && version >= ARRAY_VERSION_2)
        REQUIRE(context, cursor_take_number(cursor, 4) == 0, "it has a sparse array");
    int32_t declared = (int32_t)(has_version ? cursor_take_number(cursor, 4) : version);
    if (declared == (version == ARRAY_VERSION_3 ? -1 : 0))
        return NULL;
    int rank = rank_checked(context, declared);
    int64_t sizes[MAX_RANK];
    for (int i = 0; i < rank; i++)
        sizes[i] = (int64_t)cursor_take_number(cursor, has_version ? 8 : 4);
    cursor_take(cursor, 8); // the device that it was on
    Element element = mxnet_element(context, (int64_t)cursor_take_number(cursor, 4));
    uint64_t size = (uint64_t)element_count_checked(context, rank, sizes) * element_size(element);
    Tensor tensor = tensor_borrow(context, element, rank, sizes, cursor_take(cursor, size));
    return COPY_ARRAY(context->arena, Tensor, &tensor, 1);
}

static void parse(void *argument) {
    Parser *parser = argument;
    Cursor *cursor = &parser->cursor;
    Context *context = cursor->context;
    context->location = (Location){0};
    REQUIRE(context, cursor_take_number(cursor, 8) == LIST_MAGIC, "it is no file of MXNet arrays");
    cursor_take(cursor, 8);
    uint64_t count = cursor_take_number(cursor, 8);
    VECTOR(const Tensor *) arrays = {0};
    while (arrays.count < count)
        PUSH(context->arena, arrays, take_array(cursor));
    REQUIRE(context, cursor_take_number(cursor, 8) == count, "its arrays have no names");
    for (size_t i = 0; i < arrays.count; i++) {
        Bytes name = cursor_take(cursor, cursor_take_number(cursor, 8));
        if (bytes_start_with(name, "arg:") || bytes_start_with(name, "aux:"))
            name = (Bytes){name.data + 4, name.size - 4};
        *map_slot(parser->tensors, name) = (void *)arrays.items[i];
    }
}

// PREFIX-symbol.json goes with PREFIX-EPOCH.params.
static const char *parameters_path(Reading *reading) {
    Context *context = reading->context;
    const char *model = path_name(reading->path), *folder = path_folder(context, reading->path);
    if (reading->weights || !string_ends_with(model, "-symbol.json"))
        return reading_weights_path(reading, ".params");
    size_t prefix = strlen(model) - strlen("symbol.json");
    Strings names = folder_list(context, folder), epochs = {0};
    FOR_EACH (const char *, name, names)
        if (strncmp(name, model, prefix) == 0 &&
            string_equal(name + prefix + strspn(name + prefix, "0123456789"), ".params"))
            PUSH(context->arena, epochs, name);
    REQUIRE(context, epochs.count <= 1,
            "several epochs lie beside it (%s); choose one with --weights",
            string_join(context->arena, epochs.items, epochs.count));
    return epochs.count ? path_join(context, folder, epochs.items[0])
                        : reading_weights_path(reading, ".params");
}

MxnetParameters mxnet_parameters_open(Reading *reading) {
    Context *context = reading->context;
    MxnetParameters parameters = {.is_random = random_weights_wanted(reading),
                                  .tensors = {context->arena}};
    const char *path = parameters.is_random ? NULL : parameters_path(reading);
    if (!path)
        return parameters;
    parameters.name = path_name(path);
    Location location = context->location;
    Cursor cursor = {context, file_map(context, path),
                     "it is cut short, and the names of its arrays come last"};
    if (!attempt(context, parse, &(Parser){cursor, &parameters.tensors}))
        parameters.damage = string_copy(context->arena, context->message);
    context->location = location;
    return parameters;
}

const Tensor *mxnet_parameter(Context *context, const MxnetParameters *parameters,
                              const char *name) {
    if (!parameters->name)
        fail_without_weights(context, ".params");
    REQUIRE(context, !parameters->damage, "it needs '%s', but %s can't be read: %s", name,
            parameters->name, parameters->damage);
    const Tensor *tensor = map_get(&parameters->tensors, name);
    REQUIRE(context, tensor, "it needs '%s', which %s lacks; that file belongs to another network",
            name, parameters->name);
    return tensor;
}

static const char *weight_name(const Import *import, int index) {
    const Strings *names = import->node->data;
    return (size_t)index < names->count ? names->items[index] : NULL;
}

Shape mxnet_stored_shape(Import *import, int index, Shape otherwise) {
    const MxnetModel *model = import->reader;
    const char *name = weight_name(import, index);
    if (!name)
        return *value_shape(import_input(import, index));
    const Tensor *tensor = map_get(&model->parameters.tensors, name);
    return tensor ? type_of_tensor(tensor).shape : otherwise;
}

Value *mxnet_weight(Import *import, int index, WeightRole role, Shape shape) {
    Context *context = import->context;
    const MxnetParameters *parameters = &((MxnetModel *)import->reader)->parameters;
    const char *name = weight_name(import, index);
    Value *weight;
    if (!name) {
        weight = import_input(import, index);
    } else if (parameters->is_random) {
        int64_t sizes[MAX_RANK];
        shape_required(context, &shape, sizes, "the size of its weights");
        Tensor tensor = random_weights(context, name, 0, role, shape.rank, sizes);
        weight = build_constant(import->builder, &tensor);
    } else {
        weight = build_constant(import->builder, mxnet_parameter(context, parameters, name));
    }
    REQUIRE(
        context, shape_may_equal(value_shape(weight), &shape),
        "it needs '%s' in the shape %s, but that has the shape %s; the weights belong to another "
        "network, or to another --shape",
        name ? name : import->node->inputs.items[index], shape_text(context, &shape),
        shape_text(context, value_shape(weight)));
    weight->name = weight->name ? weight->name : name;
    return build_cast(import->builder, weight, import_input(import, 0)->type.element);
}
