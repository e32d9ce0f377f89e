#include "export/sizes.h"

typedef struct SizeScope {
    struct SizeScope *outer;
    const SizeSteps *steps;
    Map places;  // by a free size
    Map vectors; // the handles of those that have been computed, by their sizes
} SizeScope;

// Where one size can be read.
typedef struct {
    SizeHolder holder;
    int position;
} Place;

void sizes_open_scope(Writer *writer, const SizeSteps *steps) {
    SizeScope *scope = NEW(writer->arena, SizeScope);
    *scope = (SizeScope){writer->sizes, steps, {writer->arena}, {writer->arena}};
    writer->sizes = scope;
}

void sizes_close_scope(Writer *writer) {
    writer->sizes = writer->sizes->outer;
}

static const Place *place_of(const Writer *writer, Dim dim) {
    const Place *place = NULL;
    for (const SizeScope *scope = writer->sizes; scope && !place; scope = scope->outer)
        place = map_find(&scope->places, KEY_OF(dim));
    return place;
}

// The earliest tensor that has a size is the one to read, since it is ready soonest.
static void note(Writer *writer, SizeHolder holder) {
    const Dim *dims = holder.dims.items;
    for (int i = 0; i < holder.dims.count; i++) {
        if (dim_is_known(dims[i]) || place_of(writer, dims[i]))
            continue;
        if (holder.dims.items == dims) // which may be the caller's temporary
            holder.dims.items = COPY_ARRAY(writer->arena, Dim, dims, holder.dims.count);
        Place *place = NEW(writer->arena, Place);
        *place = (Place){holder, i};
        *map_slot(&writer->sizes->places, KEY_OF(dims[i])) = place;
    }
}

void sizes_note_shape(Writer *writer, const void *handle, const Shape *shape) {
    note(writer, (SizeHolder){(void *)handle, {shape->rank, shape->dims}, false});
}

void sizes_note_contents(Writer *writer, const void *handle, DimList dims) {
    note(writer, (SizeHolder){(void *)handle, dims, true});
}

bool size_is_held(const Writer *writer, Dim dim) {
    return place_of(writer, dim) != NULL;
}

bool size_is_computable(const Writer *writer, Dim dim) {
    if (dim_is_known(dim) || size_is_held(writer, dim))
        return true;
    DimView view = dim_view(writer->context, dim);
    return view.kind != DIM_SYMBOL && size_is_computable(writer, view.left) &&
           size_is_computable(writer, view.right);
}

// How many of `dims`, from the first on, are known.
static int known_length(const Dim *dims, int count) {
    int length = 0;
    while (length < count && dim_is_known(dims[length]))
        length++;
    return length;
}

// How many of `dims`, from the first on, the holder has in a row from position `first` on.
static int held_length(const SizeHolder *holder, int first, const Dim *dims, int count) {
    int length = 0;
    while (first >= 0 && length < count && first + length < holder->dims.count &&
           dim_equal(holder->dims.items[first + length], dims[length]))
        length++;
    return length;
}

static void *compute_one(Writer *writer, Dim dim) {
    const SizeSteps *steps = writer->sizes->steps;
    DimView view = dim_view(writer->context, dim);
    if (view.kind != DIM_SYMBOL) {
        void *left = export_sizes(writer, &view.left, 1);
        return steps->combine(writer, view, left, export_sizes(writer, &view.right, 1));
    }
    void *captured = steps->capture ? steps->capture(writer, dim) : NULL;
    REQUIRE(writer->context, captured,
            "no tensor has the free size '%s' by itself; fix it with --shape", view.name);
    return captured;
}

// Joins the longest stretches that one step can give.
static void *join_parts(Writer *writer, const Dim *dims, int count) {
    void **parts = NEW_ARRAY(writer->arena, void *, count);
    int part_count = 0;
    for (int done = 0, length; done < count; done += length) {
        const Place *place = place_of(writer, dims[done]);
        length = place ? held_length(&place->holder, place->position, dims + done, count - done)
                       : MAXIMUM(known_length(dims + done, count - done), 1);
        parts[part_count++] = export_sizes(writer, dims + done, length);
    }
    return writer->sizes->steps->join(writer, parts, part_count, count);
}

static void *compute(Writer *writer, const Dim *dims, int count) {
    int first_free = known_length(dims, count);
    const Place *place = place_of(writer, dims[first_free]);
    if (place && held_length(&place->holder, place->position - first_free, dims, count) == count)
        return writer->sizes->steps->read(writer, &place->holder, place->position - first_free,
                                          count);
    return count == 1 ? compute_one(writer, dims[0]) : join_parts(writer, dims, count);
}

void *export_sizes(Writer *writer, const Dim *dims, int count) {
    if (known_length(dims, count) == count) {
        int64_t *sizes = NEW_ARRAY(writer->arena, int64_t, count);
        for (int i = 0; i < count; i++)
            sizes[i] = dim_value(dims[i]);
        return writer->sizes->steps->constant(writer, sizes, count);
    }
    if (writer->sizes->steps->is_text)
        return compute(writer, dims, count);
    Bytes key = {(const uint8_t *)dims, (size_t)count * sizeof *dims};
    void *vector = NULL;
    for (const SizeScope *scope = writer->sizes; scope && !vector; scope = scope->outer)
        vector = map_find(&scope->vectors, key);
    if (!vector) {
        vector = compute(writer, dims, count);
        *map_slot(&writer->sizes->vectors, key) = vector;
    }
    return vector;
}
