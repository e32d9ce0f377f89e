#include "import/complex.h"

#include "build/complex.h"

Value *complex_function(Builder *builder, Value *x, ComplexFunction function) {
    static Value *(*const functions[])(Builder *,
                                       Value *) = {[COMPLEX_IMAGINARY] = build_imaginary_part,
                                                   [COMPLEX_CONJUGATE] = build_conjugate,
                                                   [COMPLEX_ANGLE] = build_angle};
    if (function == COMPLEX_LENGTH)
        return build_complex_operator(builder, OP_ABS, x, NULL);
    return function == COMPLEX_REAL ? complex_parts(x).real : functions[function](builder, x);
}

bool import_has_complex_input(const Import *import) {
    for (int i = 0; i < import->input_count; i++)
        if (import->inputs[i] && import->inputs[i]->is_complex)
            return true;
    return false;
}

Value *complex_import_parts(Import *import, Value *(*import_real_node)(Import *),
                            bool gives_complex) {
    Arena *arena = import->context->arena;
    Value *results[2];
    for (ComplexFunction part = COMPLEX_REAL; part <= COMPLEX_IMAGINARY; part++) {
        Import half = *import;
        half.inputs = COPY_ARRAY(arena, Value *, import->inputs, import->input_count);
        for (Value **input = half.inputs; input < half.inputs + half.input_count; input++)
            if (*input && ((*input)->is_complex || element_is_float((*input)->type.element)))
                *input = complex_function(import->builder, *input, part);
        results[part] = import_real_node(&half);
        if (!gives_complex)
            return results[part];
    }
    Values joined = {0};
    for (int i = 0; value_item(results[COMPLEX_REAL], i); i++)
        PUSH(arena, joined,
             build_complex(import->builder, value_item(results[COMPLEX_REAL], i),
                           value_item(results[COMPLEX_IMAGINARY], i)));
    return value_bundle(import->context, joined.items, (int)joined.count);
}

Value *complex_einsum(Import *import, const char *equation) {
    Builder *builder = import->builder;
    int count = import->input_count;
    REQUIRE(import->context, count == 1 || count == 2,
            "nnferry takes complex numbers only in an einsum of one or two tensors");
    // Each choice of a part from each input is a term, times i for each imaginary one.
    Value *sums[2] = {NULL};
    for (int choice = 0; choice < 1 << count; choice++) {
        Value *factors[2] = {NULL};
        for (int i = 0; i < count; i++) {
            REQUIRE(import->context, import->inputs[i], "input %d is missing", i);
            Complex parts = complex_parts(import->inputs[i]);
            factors[i] = choice >> i & 1 ? parts.imaginary : parts.real;
        }
        if (!factors[0] || !factors[count - 1])
            continue;
        Value **sum = &sums[choice == 1 || choice == 2];
        Value *term = build_node(
            builder, &(NodeSpec){OP_EINSUM, factors, count, ATTRIBUTES(.equation = equation)});
        *sum = build_present(builder, choice == 3 ? OP_SUBTRACT : OP_ADD, *sum, term);
    }
    return build_complex(builder, sums[0], sums[1]);
}

Value *complex_input(Import *import, int index) {
    Value *input = index < import->input_count ? import->inputs[index] : NULL;
    return input && input->is_complex ? input : import_input(import, index);
}

Value *complex_import_operator(Import *import, Operator op) {
    REQUIRE(import->context, complex_has_operator(op), "nnferry can't apply it to complex numbers");
    return build_complex_operator(import->builder, op, complex_input(import, 0),
                                  import->input_count > 1 ? complex_input(import, 1) : NULL);
}

Value *import_complex_function(Import *import) {
    return complex_function(import->builder, complex_input(import, 0),
                            (ComplexFunction)import->variant);
}
