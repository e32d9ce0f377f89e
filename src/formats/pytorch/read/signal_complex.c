// Complex numbers, as rotary embeddings and spectrograms use them.
#include "formats/pytorch/read/operators.h"

enum { REAL, IMAGINARY };

typedef struct {
    Value *parts[2];
} Complex;

static Value *complex_value(Builder *builder, Value *real, Value *imaginary) {
    Complex number = {{build_expand(builder, real, *value_shape(imaginary)),
                       build_expand(builder, imaginary, *value_shape(real))}};
    return value_handle(builder->context, COPY_ARRAY(builder->context->arena, Complex, &number, 1));
}

Value *pytorch_complex_from_pairs(Builder *builder, Value *pairs) {
    REQUIRE(builder->context, value_size(pairs, -1) == 2, "a complex number needs two parts");
    int last = value_rank(pairs) - 1;
    return complex_value(builder, build_index(builder, pairs, last, dim_of(REAL)),
                         build_index(builder, pairs, last, dim_of(IMAGINARY)));
}

// An argument in the result's precision. A real one has no imaginary part.
static Complex complex_argument(Import *import, const char *name) {
    const Argument *argument = pytorch_argument(import, name);
    int input = argument && argument->count == 1 ? argument->items->input : -1;
    Complex number = {{NULL}};
    if (input >= 0 && import->inputs[input]->handle)
        number = *(const Complex *)import->inputs[input]->handle;
    else if (argument && argument->is_complex)
        number = (Complex){{pytorch_values(import, name).items[REAL],
                            pytorch_values(import, name).items[IMAGINARY]}};
    else
        number.parts[REAL] = pytorch_value(import, name);
    for (int i = 0; i < 2 && number.parts[i]; i++)
        number.parts[i] =
            build_cast(import->builder, number.parts[i], pytorch_result_element(import));
    return number;
}

static Value *imaginary_part(Builder *builder, Complex number) {
    const Value *real = number.parts[REAL];
    return number.parts[IMAGINARY]
               ? number.parts[IMAGINARY]
               : build_filled(builder, real->type.element, value_shape(real), 0);
}

Value *pytorch_pairs(Import *import) {
    Complex x = complex_argument(import, "self");
    return build_stack(import->builder, x.parts, x.parts[IMAGINARY] ? 2 : 1,
                       value_rank(x.parts[REAL]));
}

static Value *import_from_pairs(Import *import) {
    return pytorch_complex_from_pairs(import->builder, pytorch_self(import));
}

static Value *import_from_parts(Import *import) {
    return complex_value(import->builder, pytorch_value(import, "real"),
                         pytorch_value(import, "imag"));
}

static Value *from_polar(Builder *builder, Value *length, Value *angle) {
    return complex_value(builder,
                         BUILD(builder, OP_MULTIPLY, length, BUILD(builder, OP_COS, angle)),
                         BUILD(builder, OP_MULTIPLY, length, BUILD(builder, OP_SIN, angle)));
}

static Value *import_polar(Import *import) {
    return from_polar(import->builder, pytorch_value(import, "abs"),
                      pytorch_value(import, "angle"));
}

static Value *import_part(Import *import) {
    Complex x = complex_argument(import, "self");
    return import->variant == REAL ? x.parts[REAL] : imaginary_part(import->builder, x);
}

static Value *import_angle(Import *import) {
    Complex x = complex_argument(import, "self");
    return BUILD(import->builder, OP_ATAN2, imaginary_part(import->builder, x), x.parts[REAL]);
}

static Complex conjugate(Builder *builder, Complex x) {
    return (Complex){
        {x.parts[REAL], x.parts[IMAGINARY] ? BUILD(builder, OP_NEGATE, x.parts[IMAGINARY]) : NULL}};
}

static Value *import_conjugate(Import *import) {
    Complex y = conjugate(import->builder, complex_argument(import, "self"));
    return y.parts[IMAGINARY] ? complex_value(import->builder, y.parts[REAL], y.parts[IMAGINARY])
                              : y.parts[REAL];
}

static Value *squared_length(Builder *builder, Complex x) {
    Value *imaginary = imaginary_part(builder, x);
    return build_affine(builder, x.parts[REAL], x.parts[REAL],
                        BUILD(builder, OP_MULTIPLY, imaginary, imaginary));
}

static Value *import_length(Import *import) {
    return BUILD(import->builder, OP_SQRT,
                 squared_length(import->builder, complex_argument(import, "self")));
}

static Value *import_exponential(Import *import) {
    Builder *builder = import->builder;
    Complex x = complex_argument(import, "self");
    return from_polar(builder, BUILD(builder, OP_EXP, x.parts[REAL]), imaginary_part(builder, x));
}

static Value *import_sum(Import *import) {
    Builder *builder = import->builder;
    Operator op = (Operator)import->variant;
    Complex a = complex_argument(import, "self"), b = complex_argument(import, "other");
    return complex_value(
        builder, BUILD(builder, op, a.parts[REAL], b.parts[REAL]),
        BUILD(builder, op, imaginary_part(builder, a), imaginary_part(builder, b)));
}

// a / b = a * conjugate(b) / |b|^2
static Value *import_product(Import *import) {
    Builder *builder = import->builder;
    Complex a = complex_argument(import, "self"), b = complex_argument(import, "other");
    Value *divisor = import->variant == OP_DIVIDE ? squared_length(builder, b) : NULL;
    b = divisor ? conjugate(builder, b) : b;
    Value *parts[2] = {NULL};
    for (int i = 0; i < 2 && a.parts[i]; i++) {
        for (int j = 0; j < 2 && b.parts[j]; j++) {
            Value *term = BUILD(builder, OP_MULTIPLY, a.parts[i], b.parts[j]),
                  **sum = &parts[i ^ j];
            *sum = *sum ? BUILD(builder, i & j ? OP_SUBTRACT : OP_ADD, *sum, term) : term;
        }
    }
    REQUIRE(import->context, parts[IMAGINARY], "neither of its operands is complex");
    for (int i = 0; i < 2 && divisor; i++)
        parts[i] = BUILD(builder, OP_DIVIDE, parts[i], divisor);
    return complex_value(builder, parts[REAL], parts[IMAGINARY]);
}

// Whether the node is linear in its complex operands, and has no other of floats.
static bool treats_parts_alike(const Import *import) {
    static const char *const linear[] = {
        "aten._to_copy", "aten.cat",          "aten.clone",           "aten.flip", "aten.gather",
        "aten.index",    "aten.index_select", "aten.lift_fresh_copy", "aten.mean", "aten.neg",
        "aten.repeat",   "aten.roll",         "aten.stack",           "aten.sum",  NULL};
    const View *view = pytorch_view(import->node->operation);
    bool is_linear =
        view ? view->sharing != MAY_SHARE : string_index(linear, import->node->operation) >= 0;
    for (int i = 0; i < import->input_count; i++)
        is_linear &=
            import->inputs[i]->handle || !element_is_float(import->inputs[i]->type.element);
    return is_linear && import->input_count && import->inputs[0]->handle;
}

static Value *import_each_part(Import *import, Value *(*import_real_node)(Import *)) {
    Arena *arena = import->context->arena;
    Value *results[2];
    for (int part = 0; part < 2; part++) {
        Import half = *import;
        half.inputs = COPY_ARRAY(arena, Value *, import->inputs, import->input_count);
        for (int i = 0; i < half.input_count; i++)
            if (half.inputs[i]->handle)
                half.inputs[i] = ((const Complex *)half.inputs[i]->handle)->parts[part];
        results[part] = import_real_node(&half);
    }
    // A size has no second part, and a cast to a real type drops it.
    if (!pytorch_is_complex(((const Call *)import->node->data)->results[0]))
        return results[REAL];
    Values joined = {0};
    for (int i = 0; value_item(results[REAL], i); i++)
        PUSH(arena, joined,
             complex_value(import->builder, value_item(results[REAL], i),
                           value_item(results[IMAGINARY], i)));
    return value_bundle(import->context, joined.items, (int)joined.count);
}

Value *pytorch_import_complex(Import *import, Value *(*import_real_node)(Import *)) {
    static const ImportRow complex_forms[] = {{"aten.abs", import_length},
                                              {"aten.add", import_sum, OP_ADD},
                                              {"aten.div", import_product, OP_DIVIDE},
                                              {"aten.exp", import_exponential},
                                              {"aten.mul", import_product, OP_MULTIPLY},
                                              {"aten.sub", import_sum, OP_SUBTRACT},
                                              {NULL}};
    extern ImportTable pytorch_signal_complex_imports, pytorch_signal_imports;
    static const ImportRow *const tables[] = {complex_forms, pytorch_signal_complex_imports,
                                              pytorch_signal_imports, NULL};
    const char *operation = import->node->operation;
    const ImportRow *row = import_row_named(tables, operation);
    if (row) {
        import->row = row;
        import->variant = row->variant;
        return import_real_node(import);
    }
    bool is_cast = string_equal(operation, "aten.to") || string_equal(operation, "aten._to_copy");
    if (is_cast && import->input_count && !import->inputs[0]->handle) {
        Complex x = complex_argument(import, "self");
        return complex_value(import->builder, x.parts[REAL], imaginary_part(import->builder, x));
    }
    if (string_equal(operation, "aten.sym_size") || treats_parts_alike(import))
        return import_each_part(import, import_real_node);
    fail_firmly(import->context,
                "nnferry can't apply it to complex numbers; use view_as_real() first");
}

const ImportRow pytorch_signal_complex_imports[] = {
    {"aten._conj", import_conjugate},      {"aten._conj_physical", import_conjugate},
    {"aten.angle", import_angle},          {"aten.complex", import_from_parts},
    {"aten.conj", import_conjugate},       {"aten.conj_physical", import_conjugate},
    {"aten.imag", import_part, IMAGINARY}, {"aten.polar", import_polar},
    {"aten.real", import_part, REAL},      {"aten.view_as_complex", import_from_pairs},
    {"aten.view_as_real", pytorch_pairs},  {NULL},
};
