// Core ML's states, which hold nothing but float16 and start as zeroes.
//
// Any other piece is stored without loss, as planes of float16 numbers that are joined along the
// first axis. An integer's planes are its digits. A float32's are an exponent, and then three times
// what is left of the scaled number. A piece that starts from other than zero gets a second state,
// which says whether it has been written yet.
#include "build/shorthand.h"
#include "formats/coreml/write/writer.h"

#include <math.h>

// Float16 holds every integer up to 2^11.
enum { DIGIT_BITS = 11, DIGIT_BASE = 1 << DIGIT_BITS, MOST_PLANES = 4 };
// Two to the power of these, and of their negatives, are normal float32 numbers.
enum { HIGHEST_EXPONENT = 126 };
enum { HIGHEST_SCALED = 8 }; // no finite number is more than this after scaling

typedef struct {
    Value *items[MOST_PLANES];
    int count;
} Planes;

static Value *to_half(Builder *builder, Value *x) {
    return build_cast(builder, x, ELEMENT_FLOAT16);
}

static Value *to_single(Builder *builder, Value *x) {
    return build_cast(builder, x, ELEMENT_FLOAT32);
}

static Value *power_of_two(Builder *builder, Value *exponent) {
    return build_scalar_with(builder, OP_POWER, 2, exponent);
}

// The exponent need not be the true one, only near it. An infinity stays in the first plane.
static Planes split_real(Builder *builder, Value *x, int count) {
    Value *size = build_clip(builder, BUILD(builder, OP_ABS, x), ldexp(1, -HIGHEST_EXPONENT),
                             ldexp(1, HIGHEST_EXPONENT));
    Value *exponent =
        BUILD(builder, OP_ROUND,
              build_with_scalar(builder, OP_MULTIPLY, BUILD(builder, OP_LOG, size), 1 / log(2)));
    Planes planes = {{to_half(builder, exponent)}, 1};
    Value *rest = BUILD(builder, OP_DIVIDE, x, power_of_two(builder, exponent));
    for (;;) {
        Value *plane = planes.items[planes.count++] = to_half(builder, rest);
        if (planes.count == count)
            return planes;
        rest =
            BUILD(builder, OP_SUBTRACT, build_clip(builder, rest, -HIGHEST_SCALED, HIGHEST_SCALED),
                  build_clip(builder, to_single(builder, plane), -HIGHEST_SCALED, HIGHEST_SCALED));
        rest = build_with_scalar(builder, OP_MULTIPLY, rest, DIGIT_BASE);
    }
}

static Value *join_real(Builder *builder, Planes planes) {
    Value *x = to_single(builder, planes.items[planes.count - 1]);
    for (int i = planes.count - 2; i > 0; i--)
        x = BUILD(builder, OP_ADD, to_single(builder, planes.items[i]),
                  build_with_scalar(builder, OP_MULTIPLY, x, 1.0 / DIGIT_BASE));
    return BUILD(builder, OP_MULTIPLY, x,
                 power_of_two(builder, to_single(builder, planes.items[0])));
}

// The lowest digit comes first, and the highest has the sign.
static Planes split_integer(Builder *builder, Value *x, int count) {
    Planes planes = {0};
    while (planes.count < count - 1) {
        Value *higher = build_with_scalar(builder, OP_FLOOR_DIVIDE, x, DIGIT_BASE);
        Value *digit = BUILD(builder, OP_SUBTRACT, x,
                             build_with_scalar(builder, OP_MULTIPLY, higher, DIGIT_BASE));
        planes.items[planes.count++] = to_half(builder, digit);
        x = higher;
    }
    planes.items[planes.count++] = to_half(builder, x);
    return planes;
}

static Value *join_integer(Builder *builder, Planes planes) {
    Value *x = NULL;
    for (int i = planes.count - 1; i >= 0; i--)
        x = build_present(builder, OP_ADD,
                          x ? build_with_scalar(builder, OP_MULTIPLY, x, DIGIT_BASE) : NULL,
                          build_cast(builder, planes.items[i], ELEMENT_INT32));
    return x;
}

// What has more than 32 bits is computed in 32 by now, or the model has been refused.
static int plane_count(Element element) {
    if (element_is_float(element))
        return element == ELEMENT_FLOAT16 ? 1 : MOST_PLANES;
    return (MINIMUM(element_bits(element), 32) + DIGIT_BITS - 1) / DIGIT_BITS;
}

static Shape plane_shape(const Type *type) {
    return type->shape.rank ? type->shape : SIZES(1);
}

// So that the stored zeroes of a quantized piece are real zeroes.
static Value *shifted(Builder *builder, Operator op, Value *x, const Type *type) {
    const Quantization *quantization = type->quantization;
    return quantization && quantization->zero_points[0]
               ? build_with_scalar(builder, op, x, quantization->zero_points[0])
               : x;
}

static Value *encoded(Builder *builder, Value *x) {
    Type type = x->type;
    int count = plane_count(type.element);
    x = type.quantization ? build_reinterpret(builder, x, NULL) : x;
    x = build_reshape(
        builder,
        build_cast(builder, x,
                   type.element == ELEMENT_BOOL ? ELEMENT_INT32 : coreml_carrier(type.element)),
        plane_shape(&type));
    if (type.element == ELEMENT_FLOAT16)
        return x;
    Planes planes = element_is_float(type.element)
                        ? split_real(builder, x, count)
                        : split_integer(builder, shifted(builder, OP_SUBTRACT, x, &type), count);
    return build_concat(builder, planes.items, planes.count, 0);
}

// As it is stored, without any quantization.
static Value *decoded(Builder *builder, Value *x, const Type *type) {
    Planes planes = {{x}, plane_count(type->element)};
    Value *parts = planes.count > 1 ? build_split_evenly(builder, x, 0, planes.count) : NULL;
    for (int i = 0; parts && i < planes.count; i++)
        planes.items[i] = value_item(parts, i);
    if (!element_is_float(type->element))
        x = shifted(builder, OP_ADD, join_integer(builder, planes), type);
    else if (parts)
        x = join_real(builder, planes);
    return build_cast(builder, build_reshape(builder, x, type->shape), type->element);
}

static StateLink new_state(Graph *graph, const StatePiece *piece, const char *ending, Shape shape) {
    Type type = {ELEMENT_FLOAT16, shape};
    const char *name = string_format(graph->context->arena, "%s_%s", piece->name, ending);
    Value *before = graph_add_unlisted_input(graph, name, &type);
    return (StateLink){{name, state_zeroes(graph->context, &type), permutation_identity(shape.rank),
                        piece->is_shared},
                       before,
                       before};
}

static void encode_piece(Graph *graph, size_t piece, StateLinks *links) {
    Context *context = graph->context;
    const StatePiece *source = &graph->state.items[piece];
    Value *before = state_before(graph, piece);
    const Type *type = &before->type;
    bool changes = !state_is_unchanged(graph, piece);
    Shape shape = plane_shape(type);
    shape.dims[0] = dim_multiply(context, shape.dims[0], dim_of(plane_count(type->element)));
    StateLink planes = new_state(graph, source, "planes", shape);
    Builder last = builder_for(graph), first = last;
    if (changes)
        planes.after = encoded(&last, state_after(graph, piece));
    first.before = graph->first;
    Value *x = decoded(&first, planes.before, type);
    PUSH(context->arena, *links, planes);
    if (!state_starts_at_zero(graph, piece)) {
        StateLink flag = new_state(graph, source, "written", SIZES(1));
        Value *is_written = build_reshape(
            &first, build_with_scalar(&first, OP_GREATER, flag.before, 0), (Shape){0});
        x = BUILD(&first, OP_SELECT, is_written, x, build_constant(&first, &source->initial));
        if (changes)
            flag.after = build_with_scalar(&last, OP_MAXIMUM, flag.before, 1);
        PUSH(context->arena, *links, flag);
    }
    value_replace_uses(before,
                       type->quantization ? build_reinterpret(&first, x, type->quantization) : x);
}

void coreml_encode_state(const Target *target, Graph *graph) {
    StateLinks links = {0};
    for (size_t i = 0; i < graph->state.count; i++) {
        const Value *before = state_before(graph, i);
        if (before->type.element == ELEMENT_FLOAT16 && value_rank(before) &&
            state_starts_at_zero(graph, i))
            PUSH(graph->context->arena, links,
                 (StateLink){graph->state.items[i], state_before(graph, i)});
        else
            encode_piece(graph, i, &links);
        if (before->type.element == ELEMENT_FLOAT32)
            notice(graph->context, "Core ML's states hold only float16, so a float32 number takes "
                                   "four; --quantize fp16 stores in one those that can afford it");
    }
    // Only now, since what one piece becomes may be what another one was.
    FOR_EACH_ITEM (StateLink, link, links)
        link->after = link->after
                          ? link->after
                          : state_after(graph, (size_t)state_named(graph, link->piece.name));
    graph_set_state(graph, links);
    graph_sweep(graph);
}

bool coreml_keeps_state(const Target *target, const Graph *graph) {
    for (size_t i = 0; i < graph->state.count; i++)
        if (value_rank(state_before(graph, i)) > COREML_MAX_RANK)
            return false;
    return true;
}

// Writing

void coreml_name_states(Writer *writer, const Signatures *signatures) {
    Map *names = &coreml_file(writer)->state_names;
    FOR_EACH (Signature, signature, *signatures)
        for (size_t i = 0; i < graph_kept_state_count(signature.graph); i++) {
            const char *piece = signature.graph->state.items[i].name;
            if (!map_get(names, piece))
                map_put(names, piece, coreml_unique_name(writer, piece));
            state_before(signature.graph, i)->name = map_get(names, piece);
        }
}

static Operand *state_variable(Writer *writer, const Graph *graph, size_t piece) {
    const Value *before = state_before(graph, piece);
    Operand *state = coreml_declare(writer, before->name, before->type);
    MilStateType *wrapper = NEW(writer->arena, MilStateType);
    wrapper->wrapped = state->variable->type;
    state->variable->type = NEW(writer->arena, MilType);
    state->variable->type->state = wrapper;
    return state;
}

void coreml_read_states(Writer *writer, const Graph *graph, MilFunction *function) {
    for (size_t i = 0; i < graph_kept_state_count(graph); i++) {
        Operand *state = state_variable(writer, graph, i);
        PUSH(writer->arena, function->inputs, *state->variable);
        export_define(writer, state_before(graph, i),
                      EMIT(writer, "read_state", state->type, {"input", state}));
    }
}

void coreml_write_states(Writer *writer, const Graph *graph) {
    for (size_t i = 0; i < graph_kept_state_count(graph); i++)
        if (!state_is_unchanged(graph, i))
            coreml_emit(writer, "write_state", NULL, 0,
                        ARGUMENTS({"input", state_variable(writer, graph, i)},
                                  {"data", coreml_operand(writer, state_after(graph, i))}));
}
