// PyTorch's operators on complex numbers, as rotary embeddings and spectrograms use them.
#include "build/complex.h"
#include "formats/pytorch/read/operators.h"
#include "import/complex.h"

Value *pytorch_maybe_complex(Import *import, const char *name) {
    Builder *builder = import->builder;
    Element element = pytorch_result_element(import);
    const Argument *argument = pytorch_argument(import, name);
    int input = argument && argument->count == 1 ? argument->items->input : -1;
    Value *value = input >= 0 ? import->inputs[input] : NULL;
    if (argument && argument->is_complex)
        value = build_complex(builder, pytorch_values(import, name).items[0],
                              pytorch_values(import, name).items[1]);
    if (element == ELEMENT_BOOL) // they are being compared
        element = complex_parts(import->inputs[0]).real->type.element;
    return value && value->is_complex ? build_complex_cast(builder, value, element)
                                      : build_cast(builder, pytorch_value(import, name), element);
}

static Value *import_from_pairs(Import *import) {
    return build_from_pairs(import->builder, pytorch_self(import));
}

static Value *import_to_pairs(Import *import) {
    return build_pairs(import->builder, pytorch_maybe_complex(import, "self"));
}

static Value *import_from_parts(Import *import) {
    return build_complex(import->builder, pytorch_value(import, "real"),
                         pytorch_value(import, "imag"));
}

static Value *import_polar(Import *import) {
    return build_polar(import->builder, pytorch_value(import, "abs"),
                       pytorch_value(import, "angle"));
}

static Value *import_function(Import *import) {
    return complex_function(import->builder, pytorch_maybe_complex(import, "self"),
                            (ComplexFunction)import->variant);
}

static Value *import_arithmetic(Import *import) {
    static const char *const second_names[] = {"other", "exponent", "mat2"};
    Value *other = NULL;
    for (size_t i = 0; i < COUNT_OF(second_names); i++)
        other = pytorch_argument(import, second_names[i])
                    ? pytorch_maybe_complex(import, second_names[i])
                    : other;
    if (pytorch_argument(import, "alpha"))
        other = build_complex_operator(import->builder, OP_MULTIPLY, other,
                                       pytorch_maybe_complex(import, "alpha"));
    return build_complex_operator(import->builder, (Operator)import->variant,
                                  pytorch_maybe_complex(import, "self"), other);
}

static Value *import_reversed_subtraction(Import *import) {
    return build_complex_operator(import->builder, OP_SUBTRACT,
                                  pytorch_maybe_complex(import, "other"),
                                  pytorch_maybe_complex(import, "self"));
}

static Value *import_inverse(Import *import) {
    Value *one = build_scalar(import->builder, pytorch_result_element(import), 1);
    return build_complex_operator(import->builder, OP_DIVIDE, one,
                                  pytorch_maybe_complex(import, "self"));
}

// A cast to a real type drops the imaginary part.
static Value *import_cast(Import *import) {
    import_ignore(import, "copy other");
    Value *x = pytorch_maybe_complex(import, "self");
    REQUIRE(import->context, pytorch_result_element(import) != ELEMENT_BOOL,
            "nnferry can't cast a complex number to bool");
    return pytorch_call_is_complex(import->node->data)
               ? build_complex_cast(import->builder, x, pytorch_result_element(import))
               : complex_parts(x).real;
}

static Value *import_einsum(Import *import) {
    import_ignore(import, "path tensors");
    return complex_einsum(import, import_string(import, "equation", ""));
}

// Whether the node is linear in its tensors of floats, and takes no number that it adds to them.
static bool treats_parts_alike(Import *import) {
    static const char *const linear[] = {
        "aten.cat",          "aten.clone",          "aten.concat",        "aten.constant_pad_nd",
        "aten.copy",         "aten.cumsum",         "aten.empty",         "aten.empty_like",
        "aten.fft_fftshift", "aten.fft_ifftshift",  "aten.flip",          "aten.gather",
        "aten.index",        "aten.index_put",      "aten.index_select",  "aten.lift_fresh_copy",
        "aten.mean",         "aten.new_zeros",      "aten.pad",           "aten.repeat",
        "aten.roll",         "aten.select_scatter", "aten.slice_scatter", "aten.stack",
        "aten.sum",          "aten.sym_size",       "aten.where",         "aten.zeros",
        "aten.zeros_like",   "aten.fill",           "aten.masked_fill",   NULL};
    static const char *const addends[] = {"value", "self", "other", "src"};
    const char *operation = import->node->operation;
    const View *view = pytorch_view(operation);
    bool is_linear = view ? view->sharing != MAY_SHARE : string_index(linear, operation) >= 0;
    for (size_t i = 0; is_linear && i < COUNT_OF(addends); i++) {
        const Argument *argument = pytorch_argument(import, addends[i]);
        is_linear = !argument || argument->holds_tensors ||
                    (!argument->is_complex && pytorch_real(import, addends[i], 0) == 0);
    }
    return is_linear;
}

Value *pytorch_import_complex(Import *import, Value *(*import_real_node)(Import *)) {
    static const ImportRow complex_forms[] = {{"aten._to_copy", import_cast},
                                              {"aten.abs", import_arithmetic, OP_ABS},
                                              {"aten.add", import_arithmetic, OP_ADD},
                                              {"aten.bmm", import_arithmetic, OP_MATMUL},
                                              {"aten.div", import_arithmetic, OP_DIVIDE},
                                              {"aten.einsum", import_einsum},
                                              {"aten.eq", import_arithmetic, OP_EQUAL},
                                              {"aten.exp", import_arithmetic, OP_EXP},
                                              {"aten.log", import_arithmetic, OP_LOG},
                                              {"aten.matmul", import_arithmetic, OP_MATMUL},
                                              {"aten.mm", import_arithmetic, OP_MATMUL},
                                              {"aten.mul", import_arithmetic, OP_MULTIPLY},
                                              {"aten.ne", import_arithmetic, OP_NOT_EQUAL},
                                              {"aten.neg", import_arithmetic, OP_NEGATE},
                                              {"aten.pow", import_arithmetic, OP_POWER},
                                              {"aten.reciprocal", import_inverse},
                                              {"aten.rsub", import_reversed_subtraction},
                                              {"aten.sgn", import_arithmetic, OP_SIGN},
                                              {"aten.sqrt", import_arithmetic, OP_SQRT},
                                              {"aten.sub", import_arithmetic, OP_SUBTRACT},
                                              {"aten.tanh", import_arithmetic, OP_TANH},
                                              {"aten.to", import_cast},
                                              {"aten.type_as", import_cast},
                                              {NULL}};
    extern ImportTable pytorch_signal_complex_imports, pytorch_signal_imports;
    static const ImportRow *const tables[] = {complex_forms, pytorch_signal_complex_imports,
                                              pytorch_signal_imports, NULL};
    const Call *call = import->node->data;
    const ImportRow *row = import_row_named(tables, import->node->operation);
    if (row && !(call->put_through && call->put_through->put)) {
        import->row = row;
        import->variant = row->variant;
        return import_real_node(import);
    }
    static const char *const conjugating[] = {"aten.adjoint", "aten.mH", "aten.matrix_H", NULL};
    bool conjugates = string_index(conjugating, import->node->operation) >= 0;
    if (!treats_parts_alike(import) || (conjugates && call->put_through))
        fail_firmly(import->context,
                    "nnferry can't apply it to complex numbers; use view_as_real() first");
    Value *result = complex_import_parts(import, import_real_node, pytorch_call_is_complex(call));
    return conjugates ? build_conjugate(import->builder, result) : result;
}

const ImportRow pytorch_signal_complex_imports[] = {
    {"aten._conj", import_function, COMPLEX_CONJUGATE},
    {"aten._conj_physical", import_function, COMPLEX_CONJUGATE},
    {"aten.angle", import_function, COMPLEX_ANGLE},
    {"aten.chalf", import_cast},
    {"aten.complex", import_from_parts},
    {"aten.conj", import_function, COMPLEX_CONJUGATE},
    {"aten.conj_physical", import_function, COMPLEX_CONJUGATE},
    {"aten.imag", import_function, COMPLEX_IMAGINARY},
    {"aten.polar", import_polar},
    {"aten.real", import_function, COMPLEX_REAL},
    {"aten.view_as_complex", import_from_pairs},
    {"aten.view_as_real", import_to_pairs},
    {NULL},
};
