// The model's members: layers, parameters and constants. Each is saved under its attribute path.
#include "formats/python/write/script.h"

typedef struct {
    const char *name;
    Permutation permutation; // from the constant to what is stored
} Stored;

// Only formats with a training graph say what is trained, so this goes by how a constant is used.
static bool is_parameter(const Value *value) {
    static const bool learns[OP_COUNT] = {
        [OP_ADD] = true,        [OP_MULTIPLY] = true, [OP_PRELU] = true,      [OP_CONCAT] = true,
        [OP_GATHER] = true,     [OP_MATMUL] = true,   [OP_EINSUM] = true,     [OP_EXPAND] = true,
        [OP_LAYER_NORM] = true, [OP_RMS_NORM] = true, [OP_GROUP_NORM] = true, [OP_LOOP] = true,
    };
    if (!element_is_float(value->type.element) || !value_rank(value))
        return false;
    FOR_EACH_USE (use, value)
        if (learns[use->node->op] || operator_has(use->node->op, WEIGHTED))
            return true;
    return false;
}

const char *python_declaration(Script *script, const char *name, const Type *type, bool trains) {
    Element element = type->element;
    const char *arguments = python_shape(script, &type->shape);
    if (script->framework == KERAS)
        arguments = FORMAT_TEXT(script, "shape=%s, initializer=\"zeros\"", arguments);
    if (element != ELEMENT_FLOAT32)
        arguments = FORMAT_TEXT(script, "%s, dtype=%s", arguments, python_type(script, element));
    const char *frozen = trains ? "" : ", trainable=False";
    if (script->framework == PYTORCH)
        return FORMAT_TEXT(script, "self.%s = nn.%s(torch.zeros(%s))", name,
                           trains ? "Parameter" : "Buffer", arguments);
    if (script->framework == KERAS)
        return FORMAT_TEXT(script, "self.%s = self.add_weight(%s%s)", name, arguments, frozen);
    return FORMAT_TEXT(script, "self.%s = tf.Variable(tf.zeros(%s)%s)", name, arguments, frozen);
}

static const Stored *member_for(Script *script, const Value *value, Permutation permutation) {
    Stored *stored = map_find(&script->stored, KEY_OF(value));
    if (stored)
        return stored;
    const char *name = value->name;
    if (string_starts_with(name, "constant")) // it has no name of its own
        name = FORMAT_TEXT(script, "%s_%s", node_name(value->uses->node),
                           is_parameter(value) ? "weight" : "constant");
    stored = NEW(script->arena, Stored);
    *stored = (Stored){python_identifier(script, &script->member_names, name), permutation};
    *map_slot(&script->stored, KEY_OF(value)) = stored;
    Type type = {value->type.element, shape_permuted(value_shape(value), permutation)};
    python_line(&script->members, 2,
                python_declaration(script, stored->name, &type, is_parameter(value)));
    PUSH(script->arena, script->weights,
         (NamedTensor){stored->name, tensor_transposed(value->constant, permutation)});
    return stored;
}

const char *python_operand_permuted(Script *script, const Value *value, Permutation permutation) {
    const char *text = NULL;
    if (value->constant && !script->is_trial) {
        const Stored *stored = member_for(script, value, permutation);
        text = FORMAT_TEXT(script, "self.%s", stored->name);
        permutation = permutation_then(permutation_inverse(stored->permutation), permutation);
    } else {
        text = python_variable(script, value);
    }
    if (permutation_is_identity(permutation))
        return text;
    return FORMAT_TEXT(script, "%s(%s, %s)",
                       PICK(script, "torch.permute", "ops.transpose", "tf.transpose"), text,
                       python_permutation(script, permutation));
}

const char *python_operand(Script *script, const Value *value) {
    return python_operand_permuted(script, value, permutation_identity(value_rank(value)));
}

bool python_has_constants(const Node *node, int last) {
    for (int i = 1; i <= last; i++)
        if (node_input(node, i) && !node_input(node, i)->constant)
            return false;
    return true;
}

bool python_owns_weights(const Node *node) {
    if (!node_input(node, 1) || !python_has_constants(node, 2))
        return false;
    FOR_EACH_USE (use, node_input(node, 1))
        if (use->node->op != node->op || use->node->attributes != node->attributes ||
            node_input(use->node, 2) != node_input(node, 2))
            return false;
    return true;
}

const char *python_layer(Script *script, const Node *node, const char *constructor,
                         const Shape *shape) {
    if (script->is_trial)
        return "layer";
    constructor = python_expand(script, node, constructor);
    Text key = {.arena = script->arena};
    text_append(&key, constructor);
    for (int i = 1; i < node->input_count; i++)
        text_format(&key, " %p", (void *)node_input(node, i));
    const char *name = node_input(node, 1) ? map_get(&script->layers, text_string(&key)) : NULL;
    if (name)
        return name;
    name = python_identifier(script, &script->member_names, node_name(node));
    map_put(&script->layers, text_string(&key), name);
    python_line(&script->members, 2, FORMAT_TEXT(script, "self.%s = %s", name, constructor));
    if (script->framework == KERAS && shape) {
        Shape batched = *shape;
        if (batched.rank > 1 && node->op != OP_BATCH_NORM && node->op != OP_LAYER_NORM)
            batched.dims[0] = dim_symbol(script->context, "batch");
        python_line(
            &script->builds, 2,
            FORMAT_TEXT(script, "self.%s.build(%s)", name, python_static_shape(script, &batched)));
    }
    return name;
}

void python_store(Script *script, const char *layer, const char *field, Tensor tensor) {
    const char *path = FORMAT_TEXT(script, "%s.%s", layer, field);
    if (script->is_trial || map_get(&script->member_names.taken, path))
        return;
    map_put(&script->member_names.taken, path, path);
    PUSH(script->arena, script->weights, (NamedTensor){path, tensor});
}
