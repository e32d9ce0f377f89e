#include "import/state.h"

Value *reading_state(Reading *reading, const char *name, const Type *type, const Tensor *initial,
                     const char *after_name) {
    Context *context = reading->context;
    Builder *builder = reading->builder;
    const Quantization *quantization = type->quantization;
    ReadState *piece = map_get(&reading->state_by_name, name);
    if (piece)
        return piece->link.before;
    REQUIRE(context, !quantization || quantization->axis < 0,
            "the state '%s' has more than one scale", name);
    if (reading->state_mode == STATE_RESET && initial)
        return build_quantized_constant(builder, initial, quantization);
    if (reading->state_mode == STATE_RESET) {
        double zero = quantization ? quantization->zero_points[0] : 0;
        Value *scalar = build_scalar(builder, type->element, zero);
        scalar = quantization ? build_reinterpret(builder, scalar, quantization) : scalar;
        return build_expand(builder, scalar, type->shape);
    }
    REQUIRE(context, shape_is_known(&type->shape),
            "the state '%s' is %s, but state must have a known size: give it with --shape", name,
            type_text(context, type));
    name = string_copy(context->arena, name);
    Value *before = graph_add_unlisted_input(builder->graph, name, type);
    piece = NEW(context->arena, ReadState);
    *piece = (ReadState){
        {{name, initial ? tensor_decoded(context, initial) : state_zeroes(context, type),
          permutation_identity(type->shape.rank)},
         before},
        after_name};
    buffer_retain(piece->link.piece.initial.buffer);
    map_put(&reading->state_by_name, name, piece);
    PUSH(context->arena, reading->state, piece);
    return before;
}

void reading_update_state(Reading *reading, const char *name, Value *after) {
    Context *context = reading->context;
    ReadState *piece = map_get(&reading->state_by_name, name);
    if (!piece)
        return;
    const Type *type = &piece->link.before->type;
    REQUIRE(context, after && (after->graph == reading->builder->graph || after->constant),
            "the state '%s' changes inside a branch or a loop, which nnferry can't follow", name);
    REQUIRE(context, shape_equal(value_shape(after), &type->shape),
            "the state '%s' is %s before a call and %s after it, but state must keep its shape%s",
            name, shape_text(context, &type->shape), shape_text(context, value_shape(after)),
            shape_may_equal(value_shape(after), &type->shape) ? ": give the sizes with --shape"
                                                              : "");
    REQUIRE(context, type_real_element(&after->type) == type_real_element(type),
            "the state '%s' is %s before a call and %s after it", name, type_text(context, type),
            type_text(context, &after->type));
    piece->link.after =
        build_converted(reading->builder, builder_capture(reading->builder, after), type);
    piece->source_name = NULL;
}

Strings reading_pending_state(const Reading *reading) {
    Strings names = {0};
    FOR_EACH (const ReadState *, piece, reading->state)
        if (piece->source_name)
            PUSH(reading->context->arena, names, piece->source_name);
    return names;
}

void reading_complete_state(Reading *reading, Values afters) {
    for (size_t i = 0, done = 0; done < afters.count; i++)
        if (reading->state.items[i]->source_name)
            reading_update_state(reading, reading->state.items[i]->link.piece.name,
                                 afters.items[done++]);
}

Carry *reading_carry(const Reading *reading, const char *input) {
    FOR_EACH_ITEM (Carry, carry, reading->carries)
        if (string_equal(carry->input, input))
            return carry;
    return NULL;
}

// Takes the last output that has the name, so that --output can keep a copy.
static void take_carried_output(Reading *reading, const Carry *carry, Values *outputs,
                                Strings *names) {
    size_t index = names->count;
    while (index && !string_equal(names->items[index - 1], carry->output))
        index--;
    REQUIRE(reading->context, index, "--carry names '%s', which is no output; the outputs are: %s",
            carry->output, string_join(reading->context->arena, names->items, names->count));
    reading_update_state(reading, carry->input, outputs->items[index - 1]);
    for (; index < names->count; index++) {
        outputs->items[index - 1] = outputs->items[index];
        names->items[index - 1] = names->items[index];
    }
    outputs->count = --names->count;
    ReadState *piece = map_get(&reading->state_by_name, carry->input);
    if (piece && !strings_have(*names, carry->output))
        piece->link.after_name = carry->output;
}

void reading_take_carried(Reading *reading, Values *outputs, Strings *names) {
    FOR_EACH_ITEM (const Carry, carry, reading->carries) {
        if (!map_get(&reading->cuts, carry->input))
            continue; // it is another signature's, or the check of the flags will say so
        const ReadState *piece = map_get(&reading->state_by_name, carry->input);
        if (carry->output)
            take_carried_output(reading, carry, outputs, names);
        REQUIRE(reading->context, !piece || piece->link.after,
                "the model doesn't change its input '%s'; name the output that follows it, as in "
                "--carry %s=OUTPUT",
                carry->input, carry->input);
    }
}

StateLinks reading_state_links(const Reading *reading) {
    StateLinks links = {0};
    FOR_EACH (const ReadState *, piece, reading->state) {
        StateLink link = piece->link;
        link.after = link.after ? link.after : link.before;
        PUSH(reading->context->arena, links, link);
    }
    return links;
}
