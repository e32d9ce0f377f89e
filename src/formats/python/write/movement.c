// Slices, padding, tiles, and sizes as data.
#include "export/operands.h"
#include "formats/python/write/script.h"

#include <inttypes.h>

// `start:end:step` for a positive step, without the parts that Python implies.
static const char *range_text(Script *script, Dim start, Dim count, int64_t step, Dim size) {
    Context *context = script->context;
    Dim end = dim_add(context, start, dim_multiply(context, count, dim_of(step)));
    return FORMAT_TEXT(script, "%s:%s%s", dim_is(start, 0) ? "" : python_size(script, start),
                       dim_at_most(context, size, end) ? "" : python_size(script, end),
                       step == 1 ? "" : FORMAT_TEXT(script, ":%" PRId64, step));
}

// PyTorch has no negative steps, so such an axis is read forwards and then flipped.
Verdict python_slice(Script *script, const Node *node) {
    Context *context = script->context;
    const Attributes *attributes = node->attributes;
    const Shape *shape = value_shape(node_input(node, 0));
    Strings ranges = {0};
    Strings flipped = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim start = attributes->starts.dims[axis];
        Dim count = attributes->shape.dims[axis];
        Dim step = attributes->steps.dims[axis];
        if (dim_value(step) < 0) {
            start = dim_add(context, start,
                            dim_multiply(context, dim_subtract(context, count, dim_of(1)), step));
            step = dim_of(-dim_value(step));
            PUSH(script->arena, flipped, FORMAT_TEXT(script, "%d", axis));
        }
        PUSH(script->arena, ranges,
             range_text(script, start, count, dim_value(step), shape->dims[axis]));
    }
    while (ranges.count && string_equal(ranges.items[ranges.count - 1], ":"))
        ranges.count--;
    const char *text =
        ranges.count ? FORMAT_TEXT(script, "$0[%s]", python_list(script, ranges)) : "$0";
    if (flipped.count)
        text =
            FORMAT_TEXT(script, "%s(%s, %s)", PICK(script, "torch.flip", "ops.flip", "tf.reverse"),
                        text, python_tuple(script, flipped));
    return python_assign(script, node, text);
}

// The argument for a mode other than a constant, or NULL. A mirror reaches at most across the axis.
static const char *pad_mode_argument(Script *script, const Node *node) {
    static const char *const modes[PAD_WRAP + 1][FRAMEWORK_COUNT] = {
        [PAD_REFLECT] = {"reflect", "reflect", "REFLECT"},
        [PAD_SYMMETRIC] = {NULL, NULL, "SYMMETRIC"},
        [PAD_EDGE] = {"replicate"},
    };
    const Attributes *attributes = node->attributes;
    const Value *x = node_input(node, 0);
    const char *mode = modes[attributes->pad_mode][script->framework];
    if (!mode || value_rank(x) < 3 || value_rank(x) > 5 || !element_is_float(x->type.element))
        return NULL;
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim most = dim_maximum(script->context, attributes->before.dims[axis],
                               attributes->after.dims[axis]);
        if (!dim_is(most, 0) && ((script->framework == PYTORCH && axis < 2) ||
                                 dim_at_most(script->context, value_dim(x, axis), most)))
            return NULL;
    }
    return FORMAT_TEXT(script, ", mode=\"%s\"", mode);
}

Verdict python_pad(Script *script, const Node *node) {
    const Attributes *attributes = node->attributes;
    const Value *fill = node_input(node, 1);
    bool is_constant = attributes->pad_mode == PAD_CONSTANT;
    const char *argument = is_constant ? "" : pad_mode_argument(script, node);
    if (!argument)
        return REFUSED(GAP_OTHER);
    if (is_constant && fill)
        argument = FORMAT_TEXT(script, ", %s=%s",
                               PICK(script, "value", "constant_values", "constant_values"),
                               fill->constant ? python_number(script, fill->constant)
                                              : PICK(script, "$1.item()", "$1", "$1"));
    int rank = value_rank(node_input(node, 0));
    Strings amounts = {0};
    if (script->framework == PYTORCH) {
        int first = is_constant ? 0 : 2;
        while (is_constant && first < rank - 1 && dim_is(attributes->before.dims[first], 0) &&
               dim_is(attributes->after.dims[first], 0))
            first++;
        for (int axis = rank - 1; axis >= first; axis--) {
            PUSH(script->arena, amounts, python_size(script, attributes->before.dims[axis]));
            PUSH(script->arena, amounts, python_size(script, attributes->after.dims[axis]));
        }
    } else {
        for (int axis = 0; axis < rank; axis++)
            PUSH(script->arena, amounts,
                 python_shape(script,
                              &SHAPE(attributes->before.dims[axis], attributes->after.dims[axis])));
    }
    return python_assign(script, node,
                         FORMAT_TEXT(script, "%s.pad($0, %s%s)", PICK(script, "F", "ops", "tf"),
                                     python_tuple(script, amounts), argument));
}

Verdict python_tile(Script *script, const Node *node) {
    Shape repeats = repeats_of(node);
    return python_assign(script, node,
                         FORMAT_TEXT(script, "%s.tile($0, %s)", PICK(script, "torch", "ops", "tf"),
                                     python_shape(script, &repeats)));
}

Verdict python_sizes(Script *script, const Node *node) {
    return python_assign(script, node,
                         PICK(script, "torch.tensor({dims}, dtype={type}).reshape({sizes})",
                              "ops.reshape(ops.cast(ops.stack(list({dims})), {type}), {sizes})",
                              "tf.reshape(tf.cast(tf.stack({dims}), {type}), {sizes})"));
}

// Keras and TensorFlow keep sizes in 32 bits, so a larger number, as for "to the end", saturates.
Verdict python_read_sizes(Script *script, const Node *node) {
    const char *list = python_identifier(script, &script->local_names, "sizes");
    const char *template =
        PICK(script, "$0.flatten().tolist()",
             "ops.cast(ops.clip(ops.reshape($0, (-1,)), -(2**30), 2**30), \"int32\")",
             "tf.cast(tf.clip_by_value(tf.reshape($0, (-1,)), -(2**30), 2**30), tf.int32)");
    python_statement(script,
                     FORMAT_TEXT(script, "%s = %s", list, python_expand(script, node, template)));
    if (!script->is_trial)
        sizes_note_contents(script->writer, list, node->attributes->dims);
    return python_assign(script, node, "$0");
}
