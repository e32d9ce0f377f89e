#include "formats/stablehlo/read/exported.h"

#include "wire/flat.h"
#include "wire/mlir.h"

// The slots of the root. Newer files store each distinct type once, and list indices into those.
enum {
    ROOT_ARGUMENT_TYPES = 3,
    ROOT_PLATFORMS = 9,
    ROOT_BYTECODE = 13,
    ROOT_KEPT_ARGUMENTS = 15,
    ROOT_DISTINCT_TYPES = 19,
    ROOT_ARGUMENT_TYPE_INDICES = 22
};
enum { TYPE_SIZES = 1, TYPE_ELEMENT = 2 };

// 0 if the number lies outside the file.
static uint64_t number_at(Bytes file, uint64_t position, size_t size) {
    return position < file.size && size <= file.size - position
               ? little_endian_at(file.data + position, size)
               : 0;
}

// The file has no identifier, so it is known by what it holds. wire/flat.h would fail on others.
bool exported_is(Bytes content) {
    uint64_t root = number_at(content, 0, 4);
    uint64_t slots = root - (uint64_t)(int32_t)number_at(content, root, 4);
    uint64_t field = root + number_at(content, slots + 4 + 2 * (uint64_t)ROOT_BYTECODE, 2);
    uint64_t first = field + number_at(content, field, 4) + 4;
    return first < content.size &&
           mlir_is_bytecode((Bytes){content.data + first, content.size - (size_t)first});
}

static Strings strings_in(FlatTable table, int slot) {
    FlatVector vector = flat_vector(table, slot);
    Strings strings = {0};
    for (size_t i = 0; i < vector.count; i++)
        PUSH(table.context->arena, strings, flat_string_at(vector, (int64_t)i));
    return strings;
}

static ExportedArgument argument_of(FlatTable type) {
    static const uint8_t elements[] = {
        ELEMENT_BOOL,    ELEMENT_INT8,    ELEMENT_INT16,          ELEMENT_INT32,  ELEMENT_INT64,
        ELEMENT_UINT8,   ELEMENT_UINT16,  ELEMENT_UINT32,         ELEMENT_UINT64, ELEMENT_FLOAT16,
        ELEMENT_FLOAT32, ELEMENT_FLOAT64, [14] = ELEMENT_BFLOAT16};
    int64_t code = flat_integer(type, TYPE_ELEMENT, ELEMENT_UINT8, 0);
    rank_checked(type.context, (int64_t)flat_vector(type, TYPE_SIZES).count);
    return (ExportedArgument){code < (int64_t)COUNT_OF(elements) ? (Element)elements[code]
                                                                 : ELEMENT_NONE,
                              strings_in(type, TYPE_SIZES)};
}

Exported exported_parse(Context *context, Bytes content) {
    REQUIRE(context, exported_is(content),
            "it is neither what jax.export serializes nor a StableHLO portable artifact; it may "
            "be cut short or damaged");
    FlatTable root = flat_root(context, content);
    Exported exported = {flat_bytes(root, ROOT_BYTECODE), strings_in(root, ROOT_PLATFORMS)};
    Tensor indices = flat_numbers(root, ROOT_ARGUMENT_TYPE_INDICES, ELEMENT_UINT32);
    bool has_indices = tensor_count(&indices);
    FlatVector types = flat_vector(root, has_indices ? ROOT_DISTINCT_TYPES : ROOT_ARGUMENT_TYPES);
    int64_t count = has_indices ? tensor_count(&indices) : (int64_t)types.count;
    for (int64_t i = 0; i < count; i++)
        PUSH(context->arena, exported.arguments,
             argument_of(flat_table_at(types, has_indices ? tensor_integer(&indices, i) : i)));
    Tensor kept = flat_numbers(root, ROOT_KEPT_ARGUMENTS, ELEMENT_UINT16);
    for (int64_t i = 0; i < tensor_count(&kept); i++) {
        REQUIRE(context, tensor_integer(&kept, i) < count, "it keeps an argument that it lacks");
        exported.arguments.items[tensor_integer(&kept, i)].is_kept = true;
    }
    return exported;
}
