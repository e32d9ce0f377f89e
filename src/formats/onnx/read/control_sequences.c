// Sequences and optional values. They exist only while reading: the graph gets their tensors.
#include "formats/onnx/read/reader.h"

#include <inttypes.h>

// Each change copies the list, so its length must have a limit.
enum { LONGEST_SEQUENCE = 4096 };

Value *onnx_sequence_of(Context *context, Values items) {
    REQUIRE(context, items.count <= LONGEST_SEQUENCE, "a sequence may hold at most %d tensors",
            LONGEST_SEQUENCE);
    OnnxSequence *sequence = NEW(context->arena, OnnxSequence);
    sequence->items = items;
    return value_handle(context, sequence);
}

static Value *any_input(Import *import, int index) {
    REQUIRE(import->context, index < import->input_count && import->inputs[index],
            "input %d is missing", index);
    return import->inputs[index];
}

Values onnx_sequence(Import *import, int index) {
    const OnnxSequence *sequence = any_input(import, index)->handle;
    REQUIRE(import->context, sequence && !sequence->is_nothing, "input %d must be a sequence",
            index);
    return sequence->items;
}

static Value *import_empty(Import *import) {
    import_ignore(import, "dtype");
    return onnx_sequence_of(import->context, (Values){0});
}

static Value *import_construct(Import *import) {
    return onnx_sequence_of(import->context, onnx_tensors(import));
}

static Value *import_length(Import *import) {
    return build_size(import->builder, ELEMENT_INT64,
                      dim_of((int64_t)onnx_sequence(import, 0).count));
}

// A position up to `last`, which is also the default. A negative one counts from the end.
static size_t read_position(Import *import, int index, Values items, int64_t last) {
    int64_t given = import_optional(import, index)
                        ? import_constant_integer(import, index, "the position")
                        : last;
    int64_t position = given < 0 ? given + (int64_t)items.count : given;
    REQUIRE(import->context, position >= 0 && position <= last,
            "a sequence of %zu has no position %" PRId64, items.count, given);
    return (size_t)position;
}

static Value *import_at(Import *import) {
    Values items = onnx_sequence(import, 0);
    return items.items[read_position(import, 1, items, (int64_t)items.count - 1)];
}

static Value *import_insert(Import *import) {
    Values items = onnx_sequence(import, 0);
    size_t position = read_position(import, 2, items, (int64_t)items.count);
    Values longer = {NEW_ARRAY(import->context->arena, Value *, items.count + 1), items.count + 1,
                     items.count + 1};
    for (size_t i = 0; i < items.count; i++)
        longer.items[i + (i >= position)] = items.items[i];
    longer.items[position] = import_input(import, 1);
    return onnx_sequence_of(import->context, longer);
}

static Value *import_erase(Import *import) {
    Values items = onnx_sequence(import, 0);
    size_t position = read_position(import, 1, items, (int64_t)items.count - 1);
    Values shorter = {0};
    for (size_t i = 0; i < items.count; i++)
        if (i != position)
            PUSH(import->context->arena, shorter, items.items[i]);
    return onnx_sequence_of(import->context, shorter);
}

// Pieces of `size`, of which the last may be smaller.
static DimList equal_pieces(Context *context, int64_t length, int64_t size) {
    REQUIRE(context, size > 0, "the size of the pieces must be positive");
    int64_t count = length / size + (length % size != 0);
    REQUIRE(context, count <= LONGEST_SEQUENCE, "a sequence may hold at most %d tensors",
            LONGEST_SEQUENCE);
    Dim *sizes = NEW_ARRAY(context->arena, Dim, count);
    for (int64_t i = 0; i < count; i++)
        sizes[i] = dim_of(MINIMUM(size, length - i * size));
    return (DimList){(int)count, sizes};
}

static Value *import_split_to_sequence(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Value *split = import_optional(import, 1);
    int axis = import_axis(import, x, 0);
    bool keeps_axis = import_flag(import, "keepdims", true) || split;
    DimList sizes =
        split && value_rank(split) > 0
            ? onnx_dims(import, 1, ANY_SIZE)
            : equal_pieces(context, value_size(x, axis),
                           split ? import_constant_integer(import, 1, "the size of the pieces")
                                 : 1);
    Value *pieces = sizes.count > 0 ? onnx_split(import->builder, x, axis, sizes) : NULL;
    Values items = {0};
    for (int i = 0; i < sizes.count; i++)
        PUSH(context->arena, items,
             build_squeeze(import->builder, value_item(pieces, i), keeps_axis ? 0 : AXIS(axis)));
    return onnx_sequence_of(context, items);
}

static Value *import_concat_from_sequence(Import *import) {
    Values items = onnx_sequence(import, 0);
    REQUIRE(import->context, items.count > 0, "the sequence is empty");
    bool stacks = import_flag(import, "new_axis", false);
    int axis = axis_checked(import->context, import_integer(import, "axis", 0),
                            value_rank(items.items[0]) + stacks);
    return (stacks ? build_stack : build_concat)(import->builder, items.items, (int)items.count,
                                                 axis);
}

static Value *import_any_identity(Import *import) {
    return any_input(import, 0)->handle ? import->inputs[0] : import_identity(import);
}

// An optional value that is there is the value itself.
static bool is_present(const Import *import) {
    const Value *value = import->input_count > 0 ? import->inputs[0] : NULL;
    return value && !(value->handle && ((const OnnxSequence *)value->handle)->is_nothing);
}

static Value *import_optional_value(Import *import) {
    import_ignore(import, "type");
    if (is_present(import))
        return import->inputs[0];
    OnnxSequence *nothing = NEW(import->context->arena, OnnxSequence);
    nothing->is_nothing = true;
    return value_handle(import->context, nothing);
}

static Value *import_has_element(Import *import) {
    return build_scalar(import->builder, ELEMENT_BOOL, is_present(import));
}

static Value *import_get_element(Import *import) {
    REQUIRE(import->context, is_present(import), "the optional value is empty");
    return import->inputs[0];
}

const ImportRow onnx_control_sequences_imports[] = {
    {"ConcatFromSequence", import_concat_from_sequence},
    {"Identity", import_any_identity},
    {"Optional", import_optional_value},
    {"OptionalGetElement", import_get_element},
    {"OptionalHasElement", import_has_element},
    {"SequenceAt", import_at},
    {"SequenceConstruct", import_construct},
    {"SequenceEmpty", import_empty},
    {"SequenceErase", import_erase},
    {"SequenceInsert", import_insert},
    {"SequenceLength", import_length},
    {"SplitToSequence", import_split_to_sequence},
    {NULL},
};
