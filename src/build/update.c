#include "build/update.h"

static Value *update_from(Builder *builder, Value *x, Value *update, Value *const *places,
                          int axis) {
    if (axis == value_rank(x))
        return update;
    if (!places[axis])
        return update_from(builder, x, update, places, axis + 1);
    const Attributes *along = ATTRIBUTES(.axis = axis, .wraps = true);
    Value *part = BUILD_WITH(builder, OP_GATHER, along, x, places[axis]);
    return BUILD_WITH(builder, OP_SCATTER, along, x, places[axis],
                      update_from(builder, part, update, places, axis + 1));
}

Value *build_update(Builder *builder, Value *x, Value *update, Value *const *places) {
    return update_from(builder, x, update, places, 0);
}
