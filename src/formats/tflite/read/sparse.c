// Sparse weights. Each level of the encoding is one axis, dense or in compressed rows; the levels
// past the tensor's rank are axes within a block.
#include "formats/tflite/model.h"

#include <string.h>

enum { DENSE_LEVEL, MOST_LEVELS = 2 * MAX_RANK, MOST_GROWTH = 1 << 12 };

typedef struct {
    bool is_dense;
    int64_t size, stride; // in the dense tensor
    Tensor segments, indices;
} Level;

typedef struct {
    Context *context;
    Level levels[MOST_LEVELS];
    int level_count;
    Bytes values;
    size_t element_size;
    uint8_t *dense;
} Expansion;

static void require_sound(Context *context, bool condition) {
    REQUIRE(context, condition, "its sparse encoding is damaged");
}

// The union's members are tables with one vector.
static Tensor index_vector(Context *context, FlatTable level, int type_slot) {
    static const Element elements[] = {ELEMENT_NONE, ELEMENT_INT32, ELEMENT_UINT16, ELEMENT_UINT8};
    int64_t type = flat_integer(level, type_slot, ELEMENT_UINT8, 0);
    require_sound(context, type > 0 && type < (int64_t)COUNT_OF(elements));
    return flat_numbers(flat_table(level, type_slot + 1), 0, elements[type]);
}

// `position` counts the entries of the level before, and `offset` is where that entry begins.
static void expand(Expansion *expansion, int depth, int64_t position, int64_t offset) {
    Context *context = expansion->context;
    size_t size = expansion->element_size;
    if (depth == expansion->level_count) {
        require_sound(context, (size_t)position < expansion->values.size / size);
        memcpy(expansion->dense + (size_t)offset * size,
               expansion->values.data + (size_t)position * size, size);
        return;
    }
    const Level *level = &expansion->levels[depth];
    if (level->is_dense) {
        for (int64_t i = 0; i < level->size; i++)
            expand(expansion, depth + 1, checked_multiply(context, position, level->size) + i,
                   offset + i * level->stride);
        return;
    }
    require_sound(context, position + 1 < level->segments.sizes[0]);
    int64_t first = tensor_integer(&level->segments, position),
            end = tensor_integer(&level->segments, position + 1);
    require_sound(context,
                  first >= 0 && end <= level->indices.sizes[0] && end - first <= level->size);
    for (int64_t i = first; i < end; i++) {
        int64_t index = tensor_integer(&level->indices, i);
        require_sound(context, index >= 0 && index < level->size);
        expand(expansion, depth + 1, i, offset + index * level->stride);
    }
}

static void describe_levels(Expansion *expansion, const Tensor *dense, FlatTable sparsity) {
    Context *context = expansion->context;
    Tensor order = flat_numbers(sparsity, SPARSITY_TRAVERSAL_ORDER, ELEMENT_INT32);
    Tensor blocked_axes = flat_numbers(sparsity, SPARSITY_BLOCK_MAP, ELEMENT_INT32);
    FlatVector metadata = flat_vector(sparsity, SPARSITY_DIM_METADATA);
    int rank = dense->rank;
    require_sound(context, blocked_axes.sizes[0] <= rank &&
                               order.sizes[0] == rank + blocked_axes.sizes[0] &&
                               (size_t)order.sizes[0] == metadata.count);
    expansion->level_count = (int)metadata.count;

    // From the innermost level out, so that a block has divided its axis before that is met.
    Tensor remaining = *dense;
    unsigned seen = 0;
    for (int depth = expansion->level_count - 1; depth >= 0; depth--) {
        FlatTable table = flat_table_at(metadata, depth);
        int64_t which = tensor_integer(&order, depth);
        require_sound(context, which >= 0 && which < expansion->level_count &&
                                   (which < rank) == (depth < rank) && !(seen >> which & 1));
        seen |= 1U << which;
        int64_t axis = which < rank ? which : tensor_integer(&blocked_axes, which - rank);
        require_sound(context, axis >= 0 && axis < rank);
        Level *level = &expansion->levels[depth];
        level->is_dense = flat_integer(table, DIMENSION_FORMAT, ELEMENT_INT8, 0) == DENSE_LEVEL;
        level->size = which < rank ? remaining.sizes[axis]
                                   : flat_integer(table, DIMENSION_DENSE_SIZE, ELEMENT_INT32, 0);
        level->stride = remaining.strides[axis];
        require_sound(context, level->size > 0 && remaining.sizes[axis] % level->size == 0);
        remaining.sizes[axis] /= level->size;
        remaining.strides[axis] *= level->size;
        if (!level->is_dense) {
            level->segments = index_vector(context, table, DIMENSION_ARRAY_SEGMENTS_TYPE);
            level->indices = index_vector(context, table, DIMENSION_ARRAY_INDICES_TYPE);
        }
    }
}

Tensor tflite_densify(Context *context, const Type *type, Bytes values, FlatTable sparsity) {
    int64_t sizes[MAX_RANK];
    shape_required(context, &type->shape, sizes, "sparse weights");
    int64_t count = element_count_checked(context, type->shape.rank, sizes);
    require_sound(context, count > 0 && (uint64_t)count / MOST_GROWTH <= sparsity.file.size);
    REQUIRE(context, element_bits(type->element) != 4,
            "nnferry can't read sparse numbers of 4 bits");
    Tensor dense = tensor_allocate(context, type->element, type->shape.rank, sizes);
    Expansion expansion = {context, .values = values, .element_size = element_size(type->element),
                           .dense = tensor_memory(&dense)};
    describe_levels(&expansion, &dense, sparsity);
    memset(expansion.dense, 0, tensor_bytes(&dense));
    expand(&expansion, 0, 0, 0);
    return dense;
}
