// Which of ATen's operators return views, and how a write goes back through each.
//
// The table also has operators that the reader lacks, so that a write through one is refused
// instead of being lost.
#include "formats/pytorch/read/operators.h"

static Value *put_reshaped(Import *import, Value *update, int part) {
    return build_reshape(import->builder, update, *value_shape(import_input(import, 0)));
}

// Only an expansion that repeats nothing can be written to.
static Value *put_expanded(Import *import, Value *update, int part) {
    Context *context = import->context;
    REQUIRE(context,
            dim_equal(shape_count(context, value_shape(update)),
                      shape_count(context, value_shape(import_input(import, 0)))),
            "its result is changed in place while its elements share memory; clone() it first");
    return put_reshaped(import, update, part);
}

static const View views[] = {
    {"aten.alias", SHARES, put_reshaped},
    {"aten.detach", SHARES, put_reshaped},
    {"aten.lift_fresh", SHARES, put_reshaped},
    {"aten.positive", SHARES, put_reshaped},
    {"aten.requires_grad", SHARES, put_reshaped},
    {"aten.resolve_conj", SHARES, put_reshaped},
    {"aten.resolve_neg", SHARES, put_reshaped},
    {"aten.alpha_dropout", SHARES, put_reshaped},
    {"aten.dropout", SHARES, put_reshaped},
    {"aten.feature_alpha_dropout", SHARES, put_reshaped},
    {"aten.feature_dropout", SHARES, put_reshaped},
    {"aten._unsafe_view", SHARES, put_reshaped},
    {"aten.atleast_1d", SHARES, put_reshaped},
    {"aten.atleast_2d", SHARES, put_reshaped},
    {"aten.atleast_3d", SHARES, put_reshaped},
    {"aten.squeeze", SHARES, put_reshaped},
    {"aten.unflatten", SHARES, put_reshaped},
    {"aten.unsqueeze", SHARES, put_reshaped},
    {"aten.view", SHARES, put_reshaped},
    {"aten.view_as", SHARES, put_reshaped},
    {"aten.flatten", SHARES_IF_STRIDES_ALLOW, put_reshaped},
    {"aten.ravel", SHARES_IF_STRIDES_ALLOW, put_reshaped},
    {"aten.reshape", SHARES_IF_STRIDES_ALLOW, put_reshaped},
    {"aten.reshape_as", SHARES_IF_STRIDES_ALLOW, put_reshaped},
    {"aten.contiguous", SHARES_IF_UNCHANGED, put_reshaped},
    {"aten.to", SHARES_IF_UNCHANGED, put_reshaped},
    {"aten.type_as", SHARES_IF_UNCHANGED, put_reshaped},
    {"aten.broadcast_to", SHARES, put_expanded},
    {"aten.expand", SHARES, put_expanded},
    {"aten.expand_as", SHARES, put_expanded},
    {"aten.adjoint", SHARES, pytorch_put_permuted},
    {"aten.mH", SHARES, pytorch_put_permuted},
    {"aten.mT", SHARES, pytorch_put_permuted},
    {"aten.matrix_H", SHARES, pytorch_put_permuted},
    {"aten.moveaxis", SHARES, pytorch_put_permuted},
    {"aten.movedim", SHARES, pytorch_put_permuted},
    {"aten.numpy_T", SHARES, pytorch_put_permuted},
    {"aten.permute", SHARES, pytorch_put_permuted},
    {"aten.swapaxes", SHARES, pytorch_put_permuted},
    {"aten.swapdims", SHARES, pytorch_put_permuted},
    {"aten.t", SHARES, pytorch_put_permuted},
    {"aten.transpose", SHARES, pytorch_put_permuted},
    {"aten.narrow", SHARES, pytorch_put_sliced},
    {"aten.select", SHARES, pytorch_put_sliced},
    {"aten.slice", SHARES, pytorch_put_sliced},
    {"aten.chunk", SHARES, pytorch_put_part},
    {"aten.split", SHARES, pytorch_put_part},
    {"aten.split_with_sizes", SHARES, pytorch_put_part},
    {"aten.tensor_split", SHARES, pytorch_put_part},
    {"aten.unbind", SHARES, pytorch_put_part},
    {"aten.unsafe_chunk", SHARES, pytorch_put_part},
    {"aten.unsafe_split", SHARES, pytorch_put_part},
    {"aten.unsafe_split_with_sizes", SHARES, pytorch_put_part},
    {"aten.diagonal", SHARES, pytorch_put_diagonal},
    {"aten._conj", SHARES},
    {"aten._neg_view", SHARES},
    {"aten._reshape_alias", SHARES},
    {"aten.as_strided", SHARES},
    {"aten.conj", SHARES},
    {"aten.dsplit", SHARES},
    {"aten.hsplit", SHARES},
    {"aten.imag", SHARES},
    {"aten.linalg_diagonal", SHARES},
    {"aten.real", SHARES},
    {"aten.resize", SHARES},
    {"aten.unfold", SHARES},
    {"aten.view_as_complex", SHARES},
    {"aten.view_as_real", SHARES},
    {"aten.vsplit", SHARES},
    {"aten.resize_as", SHARES},
    {"torch._functorch.predispatch._add_batch_dim", SHARES},
    {"torch._functorch.predispatch._remove_batch_dim", SHARES},
    {"aten.broadcast_tensors", MAY_SHARE},
    {"aten.cartesian_prod", MAY_SHARE},
    {"aten.einsum", MAY_SHARE},
    {"aten.meshgrid", MAY_SHARE},
    {"aten.pin_memory", MAY_SHARE},
    {"aten.sum_to_size", MAY_SHARE},
};

const View *pytorch_view(const char *operation) {
    for (size_t i = 0; i < COUNT_OF(views); i++)
        if (string_equal(views[i].operation, operation))
            return &views[i];
    return NULL;
}

// A new shape needs no copy if it has a boundary between axes wherever the old memory has a gap.
static bool strides_allow(Context *context, const Placement *old, const Placement *new) {
    int64_t inner = 1, covered = 1, next_stride = -1;
    int axis = new->rank;
    for (int i = old->rank; i-- > 0;) {
        if (old->sizes[i] == 1)
            continue;
        if (next_stride >= 0 && old->strides[i] != next_stride) {
            while (covered < inner && axis > 0)
                covered = checked_multiply(context, covered, new->sizes[--axis]);
            if (covered != inner)
                return false;
        }
        inner = checked_multiply(context, inner, old->sizes[i]);
        next_stride = checked_multiply(context, old->strides[i], old->sizes[i]);
    }
    return true;
}

static bool asks_for_copy(const SourceNode *node) {
    FOR_EACH_ITEM (const SourceAttribute, attribute, node->attributes)
        if (string_equal(attribute->name, "copy") && attribute->integers && attribute->count)
            return attribute->integers[0];
    return false;
}

static bool same_field(Json a, Json b, const char *key) {
    return string_equal(json_text(json_find(a, key)), json_text(json_find(b, key)));
}

bool pytorch_shares(const View *view, const SourceNode *node, Json operand, Json result,
                    bool *is_doubtful) {
    if (view->sharing == SHARES)
        return true;
    if (view->sharing == SHARES_IF_UNCHANGED)
        return same_field(operand, result, "dtype") && same_field(operand, result, "strides") &&
               same_field(operand, result, "device") && !asks_for_copy(node);
    if (view->sharing == MAY_SHARE) {
        *is_doubtful = true;
        return !string_equal(view->operation, "aten.einsum") || node->inputs.count == 1;
    }
    Placement old, new;
    *is_doubtful = !pytorch_placement(operand, &old) || !pytorch_placement(result, &new);
    return *is_doubtful || strides_allow(operand.context, &old, &new);
}
