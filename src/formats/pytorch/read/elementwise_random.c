// Random numbers. A formula here may also name `uniform` or `normal` noise of the result's shape.
#include "build/formula.h"
#include "build/noise.h"
#include "formats/pytorch/read/operators.h"

static Shape noise_shape(Import *import) {
    static const char *const names[] = {"self", "mean", "std"};
    if (pytorch_argument(import, "size"))
        return pytorch_shape(import, "size");
    Shape shape = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (pytorch_argument(import, names[i]))
            shape = shape_broadcast(import->context, &shape,
                                    value_shape(pytorch_value(import, names[i])));
    return shape;
}

static Value *find_noise(void *user, const char *name) {
    Import *import = user;
    if (string_equal(name, "uniform") || string_equal(name, "normal"))
        return build_noise(import->builder, noise_shape(import), string_equal(name, "normal"));
    Value *value = pytorch_optional(import, name);
    return value ? build_cast(import->builder, value, ELEMENT_FLOAT32) : NULL;
}

static Value *import_noise(Import *import) {
    return build_formula_in(&(FormulaScope){import->builder, ELEMENT_FLOAT32, find_noise, import},
                            import->row->formula);
}

// In place, the tensor gives only its shape.
static Value *import_bernoulli(Import *import) {
    bool is_in_place = ((const Call *)import->node->data)->is_in_place;
    return build_formula_in(&(FormulaScope){import->builder, ELEMENT_FLOAT32, find_noise, import},
                            is_in_place ? "p ?= 0.5; uniform < p" : "p ?= self; uniform < p");
}

// Noise has 23 bits, and each integer should get many of its values.
static Value *import_random_integers(Import *import) {
    enum { MOST_CHOICES = 1 << 16 };
    Builder *builder = import->builder;
    int64_t low = pytorch_integer(import, "low", 0);
    double count = pytorch_real(import, "high", 0) - (double)low;
    REQUIRE(import->context, count >= 1 && count <= MOST_CHOICES,
            "nnferry draws from 1 to %d different integers", MOST_CHOICES);
    Value *steps = build_whole_noise(builder, noise_shape(import),
                                     build_scalar(builder, ELEMENT_FLOAT32, count));
    return BUILD(builder, OP_ADD, build_cast(builder, steps, ELEMENT_INT64),
                 build_size(builder, ELEMENT_INT64, dim_of(low)));
}

static Value *import_multinomial(Import *import) {
    return build_drawn_classes(
        import->builder, BUILD(import->builder, OP_LOG, pytorch_self(import)),
        pytorch_dim(import, "num_samples", dim_of(1)), import_flag(import, "replacement", false));
}

const ImportRow pytorch_elementwise_random_imports[] = {
    {"aten.bernoulli", import_bernoulli},
    {"aten.cauchy", import_noise,
     .formula = "median ?= 0; sigma ?= 1; median + sigma * Tan(pi * (uniform - 0.5))"},
    {"aten.exponential", import_noise, .formula = "lambd ?= 1; -Log1p(-uniform) / lambd"},
    {"aten.geometric", import_noise, .formula = "Floor(Log1p(-uniform) / Log1p(-p)) + 1"},
    {"aten.log_normal", import_noise, .formula = "mean ?= 1; std ?= 2; Exp(mean + std * normal)"},
    {"aten.multinomial", import_multinomial},
    {"aten.normal", import_noise, .formula = "mean ?= 0; std ?= 1; mean + std * normal"},
    {"aten.normal_functional", import_noise, .formula = "mean ?= 0; std ?= 1; mean + std * normal"},
    {"aten.rand", import_noise, .formula = "uniform"},
    {"aten.rand_like", import_noise, .formula = "uniform"},
    {"aten.randint", import_random_integers},
    {"aten.randint_like", import_random_integers},
    {"aten.randn", import_noise, .formula = "normal"},
    {"aten.randn_like", import_noise, .formula = "normal"},
    {"aten.uniform", import_noise, .formula = "from ?= 0; to ?= 1; from + (to - from) * uniform"},
    {NULL},
};
