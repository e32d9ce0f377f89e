#include "import/tensorflow/messages.h"

#include <inttypes.h>
#include <string.h>

enum { REFERENCE_OFFSET = DT_FLOAT_REF - DT_FLOAT };

Element tensorflow_element_or_none(int64_t type) {
    static const Element elements[] = {
        [DT_FLOAT] = ELEMENT_FLOAT32, [DT_DOUBLE] = ELEMENT_FLOAT64,
        [DT_HALF] = ELEMENT_FLOAT16,  [DT_BFLOAT16] = ELEMENT_BFLOAT16,
        [DT_INT8] = ELEMENT_INT8,     [DT_INT16] = ELEMENT_INT16,
        [DT_INT32] = ELEMENT_INT32,   [DT_INT64] = ELEMENT_INT64,
        [DT_UINT8] = ELEMENT_UINT8,   [DT_UINT16] = ELEMENT_UINT16,
        [DT_UINT32] = ELEMENT_UINT32, [DT_UINT64] = ELEMENT_UINT64,
        [DT_QINT8] = ELEMENT_INT8,    [DT_QUINT8] = ELEMENT_UINT8,
        [DT_QINT16] = ELEMENT_INT16,  [DT_QUINT16] = ELEMENT_UINT16,
        [DT_QINT32] = ELEMENT_INT32,  [DT_BOOL] = ELEMENT_BOOL,
    };
    if (type > REFERENCE_OFFSET)
        type -= REFERENCE_OFFSET;
    return type > 0 && type < (int64_t)COUNT_OF(elements) ? elements[type] : ELEMENT_NONE;
}

const char *tensorflow_type_name(int64_t type) {
    const char *name = proto_enum_name(SCHEMA(DataType), type);
    return name ? name : "of an unknown number";
}

Element tensorflow_element(Context *context, int64_t type) {
    Element element = tensorflow_element_or_none(type);
    REQUIRE(context, element, "the type %s is not supported", tensorflow_type_name(type));
    return element;
}

void tensorflow_refuse_unknown(Context *context, const ProtoHeader *header) {
    const ProtoUnknown *unknown = header->unknown;
    if (unknown && unknown->name)
        fail(context, "line %d: there is no field '%s' here", unknown->line, unknown->name);
}

const char *tensorflow_shape_text(Context *context, const TensorShapeProto *shape) {
    if (shape->unknown_rank)
        return "[...]";
    Text text = {.arena = context->arena};
    text_append(&text, "[");
    for (size_t i = 0; i < shape->dim.count; i++) {
        text_append(&text, i ? ", " : "");
        if (shape->dim.items[i].size < 0)
            text_append(&text, "?");
        else
            text_format(&text, "%" PRId64, shape->dim.items[i].size);
    }
    text_append(&text, "]");
    return text_string(&text);
}

int tensorflow_sizes(Context *context, const TensorShapeProto *shape, int64_t *sizes) {
    int rank = rank_checked(context, (int64_t)shape->dim.count);
    bool is_known = !shape->unknown_rank;
    tensorflow_refuse_unknown(context, &shape->header);
    for (int axis = 0; axis < rank; axis++) {
        tensorflow_refuse_unknown(context, &shape->dim.items[axis].header);
        sizes[axis] = shape->dim.items[axis].size;
        is_known &= sizes[axis] >= 0;
    }
    REQUIRE(context, is_known, "the shape %s must have no unknown size",
            tensorflow_shape_text(context, shape));
    element_count_checked(context, rank, sizes);
    return rank;
}

bool tensorflow_shape_allows(const TensorShapeProto *shape, const Shape *sizes) {
    if (shape->unknown_rank)
        return true;
    if (shape->dim.count != (size_t)sizes->rank)
        return false;
    for (int axis = 0; axis < sizes->rank; axis++) {
        int64_t size = shape->dim.items[axis].size;
        if (size >= 0 && dim_is_known(sizes->dims[axis]) && !dim_is(sizes->dims[axis], size))
            return false;
    }
    return true;
}

static Tensor vector_of(Context *context, Element element, Bytes bytes) {
    int64_t count = (int64_t)(bytes.size / element_size(element));
    return tensor_borrow(context, element, 1, &count, bytes);
}

// The numbers of whichever typed field serves the element.
static Tensor listed_values(Context *context, const TensorProto *proto, Element element) {
    if (element == ELEMENT_FLOAT32)
        return vector_of(context, element, PROTO_ARRAY_BYTES(proto->float_val));
    if (element == ELEMENT_FLOAT64)
        return vector_of(context, element, PROTO_ARRAY_BYTES(proto->double_val));
    if (element == ELEMENT_BOOL)
        return vector_of(context, element, PROTO_ARRAY_BYTES(proto->bool_val));
    const ProtoIntegers *list = element_is_float(element)   ? &proto->half_val
                                : element == ELEMENT_INT64  ? &proto->int64_val
                                : element == ELEMENT_UINT32 ? &proto->uint32_val
                                : element == ELEMENT_UINT64 ? &proto->uint64_val
                                                            : &proto->int_val;
    Tensor wide = vector_of(context, ELEMENT_INT64, PROTO_ARRAY_BYTES(*list));
    // Half-precision numbers are listed as their bits.
    Tensor values =
        tensor_converted(context, &wide, element_is_float(element) ? ELEMENT_UINT16 : element);
    values.element = element;
    return values;
}

static size_t listed_count(const TensorProto *proto) {
    return proto->float_val.count + proto->double_val.count + proto->bool_val.count +
           proto->half_val.count + proto->int64_val.count + proto->uint32_val.count +
           proto->uint64_val.count + proto->int_val.count + proto->string_val.count;
}

// A list may stop short, and then its last number fills the rest. No number at all means zero.
Tensor tensorflow_tensor(Context *context, const TensorProto *proto) {
    tensorflow_refuse_unknown(context, &proto->header);
    Element element = tensorflow_element(context, proto->dtype);
    const Tensor *given_apart = proto->tensor_content.tensor;
    if (given_apart)
        return given_apart->element == element ? *given_apart
                                               : tensor_converted(context, given_apart, element);
    int64_t sizes[MAX_RANK];
    int rank = tensorflow_sizes(context, proto->tensor_shape, sizes);
    if (proto->tensor_content.bytes.size)
        return tensor_borrow(context, element, rank, sizes, proto->tensor_content.bytes);

    Tensor values = listed_values(context, proto, element);
    int64_t count = element_count_checked(context, rank, sizes), given = values.sizes[0];
    REQUIRE(context, (size_t)given == listed_count(proto),
            "a tensor of %s lists values of another type", tensorflow_type_name(proto->dtype));
    if (given <= 1) {
        static const int64_t zero = 0;
        Tensor scalar = given ? tensor_reshaped(context, &values, 0, sizes)
                              : (Tensor){.element = element, .data = &zero};
        return tensor_broadcast(&scalar, rank, sizes);
    }
    REQUIRE(context, given <= count, "a tensor of shape %s lists %" PRId64 " values",
            tensorflow_shape_text(context, proto->tensor_shape), given);
    if (given < count) {
        REQUIRE(context, count <= (int64_t)(PROTO_MAX_SIZE / element_size(element)),
                "a tensor of shape %s is too large for a graph file",
                tensorflow_shape_text(context, proto->tensor_shape));
        Tensor whole = tensor_allocate(context, element, 1, &count);
        Tensor rest = tensor_sliced(&whole, 0, given, count - given, 1);
        Tensor last = tensor_sliced(&values, 0, given - 1, 1, 1);
        Tensor repeated = tensor_broadcast(&last, 1, rest.sizes);
        tensor_copy_to(&values, tensor_memory(&whole));
        tensor_assign(&rest, &repeated);
        values = whole;
    }
    return tensor_reshaped(context, &values, rank, sizes);
}

const AttrValue *tensorflow_attribute(const NodeDef *node, const char *name) {
    for (size_t i = node->attr.count; i-- > 0;)
        if (string_equal(node->attr.items[i].key, name))
            return node->attr.items[i].value;
    return NULL;
}

bool tensorflow_is_among(const char *word, const char *list) {
    while (*list) {
        size_t size = strcspn(list, " ");
        bool is_prefix = list[size - 1] == '*';
        if (!strncmp(word, list, size - is_prefix) && (is_prefix || !word[size]))
            return true;
        list += size + (list[size] == ' ');
    }
    return false;
}
