// Random numbers. A seed is ignored, since ONNX doesn't say which numbers it stands for.
#include "build/noise.h"
#include "formats/onnx/read/reader.h"

static Element result_element(Import *import, Element fallback) {
    import_ignore(import, "seed");
    return onnx_element_attribute(import, "dtype", fallback);
}

// The variant says whether the noise is normal. The kinds that have an input take after it.
static Value *import_random(Import *import) {
    Builder *builder = import->builder;
    const Value *like = import_optional(import, 0);
    Integers sizes = import_integers(import, "shape");
    Shape shape =
        like ? *value_shape(like) : shape_checked(import->context, sizes.items, sizes.count);
    bool is_normal = import->variant;
    double shift = import_real(import, is_normal ? "mean" : "low", 0);
    double scale =
        is_normal ? import_real(import, "scale", 1) : import_real(import, "high", 1) - shift;
    return build_cast(builder, build_spread_noise(builder, shape, is_normal, scale, shift),
                      result_element(import, like ? like->type.element : ELEMENT_FLOAT32));
}

static Value *import_bernoulli(Import *import) {
    Builder *builder = import->builder;
    Value *chance = import_input(import, 0);
    Value *hit = BUILD(builder, OP_LESS, build_noise(builder, *value_shape(chance), false),
                       build_cast(builder, chance, ELEMENT_FLOAT32));
    return build_cast(builder, hit, result_element(import, chance->type.element));
}

static Value *import_multinomial(Import *import) {
    Value *classes = build_drawn_classes(import->builder, onnx_ranked(import, 0, 2, 2),
                                         dim_of(import_positive(import, "sample_size", 1)), true);
    return build_cast(import->builder, classes, result_element(import, ELEMENT_INT32));
}

const ImportRow onnx_elementwise_random_imports[] = {
    {"Bernoulli", import_bernoulli},
    {"Multinomial", import_multinomial},
    {"RandomNormal", import_random, true},
    {"RandomNormalLike", import_random, true},
    {"RandomUniform", import_random, false},
    {"RandomUniformLike", import_random, false},
    {NULL},
};
