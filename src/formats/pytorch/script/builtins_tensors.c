// The builtins that ask about a tensor, or go between tensors and Python's objects.
#include "build/complex.h"
#include "formats/pytorch/script/builtins.h"

enum { FIRST_COMPLEX = 8, LAST_COMPLEX = 10, FIRST_QUANTIZED = 12, LAST_QUANTIZED = 14 };

// By PyTorch's numbers for them.
static const Element elements[] = {
    ELEMENT_UINT8,   ELEMENT_INT8,    ELEMENT_INT16,   ELEMENT_INT32,
    ELEMENT_INT64,   ELEMENT_FLOAT16, ELEMENT_FLOAT32, ELEMENT_FLOAT64,
    ELEMENT_FLOAT16, ELEMENT_FLOAT32, ELEMENT_FLOAT64, ELEMENT_BOOL,
    ELEMENT_INT8,    ELEMENT_UINT8,   ELEMENT_INT32,   ELEMENT_BFLOAT16};

Element script_element_numbered(Machine *machine, int64_t number, bool *is_complex) {
    REQUIRE(machine->context, (uint64_t)number < COUNT_OF(elements),
            "a tensor has float8 or another type that nnferry lacks (PyTorch's number %lld)",
            (long long)number);
    *is_complex = number >= FIRST_COMPLEX && number <= LAST_COMPLEX;
    return elements[number];
}

const Type *script_type_of(Value *value) {
    return &(value->is_complex ? complex_parts(value).real : value)->type;
}

static Value *operand_value(const BuiltinUse *use) {
    Object *contents = script_read(use->machine, use->operands[0]);
    if (contents->kind == OBJECT_UNKNOWN)
        script_give_up(use->machine, contents);
    return contents->value;
}

static const Shape *operand_shape(const BuiltinUse *use) {
    return &script_type_of(operand_value(use))->shape;
}

static Object *as_tensor(Machine *machine, Value *value) {
    return script_tensor(machine, script_contents_of(machine, value));
}

// Sizes and types

static Object *sizes(const BuiltinUse *use) {
    const Shape *shape = operand_shape(use);
    Objects items = {0};
    for (int i = 0; i < shape->rank; i++) {
        Object *size = script_size(use->machine, shape->dims[i]);
        PUSH(use->machine->arena, items, size);
    }
    return script_group(use->machine, OBJECT_LIST, items);
}

// Along the first axis, unless a second operand gives one.
static Object *size(const BuiltinUse *use) {
    Machine *machine = use->machine;
    const Shape *shape = operand_shape(use);
    int64_t axis =
        use->operands[1] ? script_known_integer(machine, use->operands[1], "an axis") : 0;
    return script_size(machine, shape->dims[axis_checked(machine->context, axis, shape->rank)]);
}

static Object *rank(const BuiltinUse *use) {
    return script_integer(use->machine, operand_shape(use)->rank);
}

static Object *count(const BuiltinUse *use) {
    return script_size(use->machine, shape_count(use->machine->context, operand_shape(use)));
}

static Object *type_number(const BuiltinUse *use) {
    Value *value = operand_value(use);
    const Type *type = script_type_of(value);
    size_t number = value->is_complex ? FIRST_COMPLEX : type->quantization ? FIRST_QUANTIZED : 0;
    while (number < COUNT_OF(elements) && elements[number] != type->element)
        number++;
    return script_integer(use->machine, (int64_t)number);
}

enum { IS_FLOAT, IS_COMPLEX, IS_QUANTIZED, IS_WEIGHT };

static Object *has_property(const BuiltinUse *use) {
    const Value *value = operand_value(use);
    bool is_float = !value->is_complex && element_is_float(value->type.element);
    const bool properties[] = {is_float, value->is_complex, value->type.quantization,
                               is_float && value->constant && value->name};
    return script_bool(use->machine, properties[use->row->variant]);
}

static Object *give_integer(const BuiltinUse *use) {
    return script_integer(use->machine, use->row->variant);
}

static Object *give_processor(const BuiltinUse *use) {
    return script_text(use->machine, "cpu");
}

static Object *give_operand(const BuiltinUse *use) {
    return use->operands[0];
}

// Between tensors and Python's objects

// The variant is the element to convert to, or NONE.
static Object *to_number(const BuiltinUse *use) {
    Value *value = operand_value(use);
    return script_number(use->machine, use->row->variant ? build_cast(use->machine->builder, value,
                                                                      (Element)use->row->variant)
                                                         : value);
}

static Object *from_number(const BuiltinUse *use) {
    return as_tensor(use->machine, script_number_value(use->machine, use->operands[0]));
}

static Object *list_of(Machine *machine, Value *value) {
    if (!value_rank(value))
        return script_number(machine, value);
    Objects items = {0};
    for (int64_t i = 0; i < value_size(value, 0); i++) {
        script_spend(machine, 10);
        Object *item = list_of(machine, build_index(machine->builder, value, 0, dim_of(i)));
        PUSH(machine->arena, items, item);
    }
    return script_group(machine, OBJECT_LIST, items);
}

static Object *to_list(const BuiltinUse *use) {
    return list_of(use->machine, build_dequantize(use->machine->builder, operand_value(use)));
}

// Python's floats become float32, unless `element` is given. NULL if a part is unknown.
static Value *tensor_of(Machine *machine, Object *object, Element element, Object **unknown) {
    Builder *builder = machine->builder;
    if (script_unknown_in(object)) {
        *unknown = script_unknown_in(object);
        return NULL;
    }
    if (script_is_number(object)) {
        Value *number = script_number_value(machine, object);
        element = element ? element : object->kind == OBJECT_REAL ? ELEMENT_FLOAT32 : ELEMENT_NONE;
        script_spend(machine, 10);
        return element ? build_cast(builder, number, element) : number;
    }
    REQUIRE(machine->context, object->kind == OBJECT_LIST || object->kind == OBJECT_TUPLE,
            "its code makes a tensor of what is no number");
    Objects items = script_items(object);
    Values parts = {0};
    script_descend(machine);
    for (size_t i = 0; i < items.count && !*unknown; i++) {
        Value *part = tensor_of(machine, items.items[i], element, unknown);
        PUSH(machine->arena, parts, part);
    }
    script_ascend(machine);
    if (*unknown)
        return NULL;
    return parts.count
               ? build_stack(builder, parts.items, (int)parts.count, 0)
               : build_filled(builder, element ? element : ELEMENT_FLOAT32, &SHAPE(dim_of(0)), 0);
}

static Object *make_tensor(const BuiltinUse *use) {
    Machine *machine = use->machine;
    Object *type = script_keyword(machine, use->arguments, "dtype"), *unknown = NULL;
    if (type->kind == OBJECT_UNKNOWN)
        return type;
    bool is_complex = false;
    Element element =
        type->kind == OBJECT_NONE
            ? ELEMENT_NONE
            : script_element_numbered(machine, script_known_integer(machine, type, "a type"),
                                      &is_complex);
    Value *value = tensor_of(machine, use->operands[0], element, &unknown);
    if (!value)
        return unknown;
    return as_tensor(machine, is_complex ? build_complex(machine->builder, value, NULL) : value);
}

static Object *shape_as_tensor(const BuiltinUse *use) {
    const Shape *shape = operand_shape(use);
    return as_tensor(use->machine, build_sizes(use->machine->builder, ELEMENT_INT64,
                                               &SHAPE(dim_of(shape->rank)), shape->dims));
}

// For packed sequences: the first operand keeps the second, for as long as its contents stay.
static Object *attach(const BuiltinUse *use) {
    Object *tensor = use->operands[0];
    PUSH(use->machine->arena, tensor->items, tensor->cell->object);
    PUSH(use->machine->arena, tensor->items, use->operands[1]);
    return tensor;
}

static Object *attached(const BuiltinUse *use) {
    const Object *tensor = use->operands[0];
    return tensor->items.count == 2 && tensor->items.items[0] == tensor->cell->object
               ? tensor->items.items[1]
               : script_unknown(use->machine, "nnferry follows a packed sequence only from "
                                              "pack_padded_sequence through recurrent layers");
}

// Quantized tensors

static double known_real(Machine *machine, Object *number) {
    if (number->kind == OBJECT_TENSOR)
        number = script_call_operator(machine, "aten", "item", (Arguments){{&number, 1, 1}});
    REQUIRE(machine->context, script_is_number(number) && !number->value,
            "a scale and a zero point must be constant");
    return number->real;
}

static Object *quantize(const BuiltinUse *use) {
    Machine *machine = use->machine;
    int64_t type = script_known_integer(machine, use->operands[3], "a type");
    REQUIRE(machine->context, type >= FIRST_QUANTIZED && type <= LAST_QUANTIZED,
            "nnferry quantizes only to 8 and 32 bits");
    double zero_point = known_real(machine, use->operands[2]);
    REQUIRE(machine->context, zero_point >= INT32_MIN && zero_point <= INT32_MAX,
            "a zero point is out of range");
    const Quantization *quantization =
        quantization_single(machine->context, elements[type],
                            (float)known_real(machine, use->operands[1]), (int64_t)zero_point);
    script_spend(machine, 10);
    return as_tensor(machine, build_quantize(machine->builder, operand_value(use), quantization));
}

static Object *dequantize(const BuiltinUse *use) {
    script_spend(use->machine, 10);
    return as_tensor(use->machine, build_dequantize(use->machine->builder, operand_value(use)));
}

static Object *stored_integers(const BuiltinUse *use) {
    script_spend(use->machine, 10);
    return as_tensor(use->machine,
                     build_reinterpret(use->machine->builder, operand_value(use), NULL));
}

// The variant says whether it is the scale, or else the zero point.
static Object *quantizer_part(const BuiltinUse *use) {
    const Quantization *quantization = operand_value(use)->type.quantization;
    REQUIRE(use->machine->context, quantization && quantization->count == 1,
            "its code asks for the scale of a tensor that hasn't one");
    return use->row->variant ? script_real(use->machine, quantization->scales[0])
                             : script_integer(use->machine, quantization->zero_points[0]);
}

const Builtin script_tensor_builtins[] = {
    {"aten._shape_as_tensor", "t", shape_as_tensor},
    {"aten.as_tensor", "l", make_tensor},
    {"aten.as_tensor", "n", make_tensor},
    {"aten.bool", "t", to_number, ELEMENT_BOOL},
    {"aten.cpu", "*", give_operand},
    {"aten.cuda", "*", give_operand},
    {"aten.dequantize", "t", dequantize},
    {"aten.device", "s.", give_operand},
    {"aten.dim", "t", rank},
    {"aten.float", "t", to_number, ELEMENT_FLOAT64},
    {"aten.get_default_dtype", "", give_integer, 6},
    {"aten.int", "t", to_number, ELEMENT_INT64},
    {"aten.int_repr", "t", stored_integers},
    {"aten.is_complex", "t", has_property, IS_COMPLEX},
    {"aten.is_floating_point", "t", has_property, IS_FLOAT},
    {"aten.is_nonzero", "t", to_number, ELEMENT_BOOL},
    {"aten.item", "t", to_number},
    {"aten.len", "t", size},
    {"aten.numel", "t", count},
    {"aten.q_scale", "t", quantizer_part, true},
    {"aten.q_zero_point", "t", quantizer_part, false},
    {"aten.quantize_per_tensor", "tvvi", quantize},
    {"aten.size", "t", sizes},
    {"aten.size", "ti", size},
    {"aten.tensor", "l", make_tensor},
    {"aten.tensor", "n", make_tensor},
    {"aten.to_dense", "*", give_operand},
    {"aten.to_mkldnn", "*", give_operand},
    {"aten.tolist", "t", to_list},
    {"helper.attach", "t*", attach},
    {"helper.attached", "t", attached},
    {"prim.NumToTensor", "n", from_number},
    {"prim.data", "*", give_operand},
    {"prim.device", "*", give_processor},
    {"prim.dtype", "t", type_number},
    {"prim.is_quantized", "t", has_property, IS_QUANTIZED},
    {"prim.layout", "*", give_integer, 0},
    {"prim.requires_grad", "t", has_property, IS_WEIGHT},
    {"prim.shape", "t", sizes},
    {"prim.type", "*", give_processor},
    {"prim.value", "*", give_operand},
    {NULL},
};
