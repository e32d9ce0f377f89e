#include "wire/hdf5/dataset.h"

#include "base/text.h"
#include "wire/hdf5/chunk_index.h"
#include "wire/hdf5/filter.h"

#include <string.h>

enum { COMPACT, CONTIGUOUS, CHUNKED, VIRTUAL };
// The flags of a chunked layout.
enum { EDGES_ARE_UNFILTERED = 1, SINGLE_IS_FILTERED = 2 };

static const char elsewhere[] = "it is stored in another file, which is never opened";
static const char unwritten[] = "its numbers were never written";
static const char too_large[] = "the file would unpack to over 100 times its size; if it is sound, "
                                "save it again without compression";

typedef struct {
    Hdf5File *file;
    Hdf5Header header;
    Hdf5Type type;
    Hdf5Space space;
    uint64_t size; // in bytes
    // The layout gives one of these two, or neither if nothing was written.
    Bytes stored;
    Hdf5Chunking chunking;
    uint64_t chunk_flags;
    Tensor tensor;
} Dataset;

// The shape of a chunk has one more axis than the dataset, for the bytes of an element.
static void take_chunk_shape(Dataset *dataset, Cursor *layout, uint64_t axes, size_t field_size) {
    Hdf5Chunking *chunking = &dataset->chunking;
    int rank = dataset->space.rank;
    cursor_require(layout, axes == (uint64_t)rank + 1 && field_size <= sizeof(uint64_t));
    chunking->space = &dataset->space;
    chunking->chunk_size = dataset->type.size;
    for (int axis = 0; axis < rank; axis++) {
        chunking->sizes[axis] = cursor_take_number(layout, field_size);
        chunking->chunk_size = hdf5_product(chunking->chunk_size, chunking->sizes[axis]);
    }
    cursor_require(layout, chunking->chunk_size &&
                               cursor_take_number(layout, field_size) == dataset->type.size);
    chunking->start.packed_size = chunking->chunk_size;
}

// From version 4 on, the layout picks the kind of index.
static void take_chunk_index(Dataset *dataset, Cursor *layout) {
    // The header of an index repeats its settings.
    static const uint8_t settings_sizes[HDF5_INDEX_COUNT] = {
        [HDF5_INDEX_FIXED_ARRAY] = 1, [HDF5_INDEX_EXTENSIBLE_ARRAY] = 5, [HDF5_INDEX_TREE] = 6};
    Hdf5Chunking *chunking = &dataset->chunking;
    dataset->chunk_flags = cursor_take_number(layout, 1);
    uint64_t axes = cursor_take_number(layout, 1);
    take_chunk_shape(dataset, layout, axes, (size_t)cursor_take_number(layout, 1));
    uint64_t index = cursor_take_number(layout, 1);
    cursor_require(layout, index < HDF5_INDEX_COUNT);
    chunking->index = (Hdf5Index)index;
    cursor_take(layout, settings_sizes[index]);
    if (index == HDF5_INDEX_SINGLE && dataset->chunk_flags & SINGLE_IS_FILTERED) {
        chunking->start.packed_size = hdf5_take_length(dataset->file, layout);
        chunking->start.skipped_filters = (uint32_t)cursor_take_number(layout, 4);
    }
    chunking->start.address = hdf5_take_address(dataset->file, layout);
}

// Returns whether the numbers are in this file.
static bool parse_layout(Dataset *dataset, Cursor layout) {
    Hdf5File *file = dataset->file;
    unsigned version = hdf5_take_version(file, &layout, "data layout", 1, 5);
    bool is_old = version < 3;
    uint64_t axes = cursor_take_number(&layout, is_old ? 1 : 0);
    uint64_t class = cursor_take_number(&layout, 1);
    cursor_take(&layout, is_old ? 5 : 0);
    if (class == COMPACT) {
        cursor_take(&layout, 4 * axes);
        dataset->stored = cursor_take(&layout, cursor_take_number(&layout, is_old ? 4 : 2));
        hdf5_require(file, dataset->stored.size == dataset->size);
    } else if (class == CONTIGUOUS) {
        uint64_t address = hdf5_take_address(file, &layout);
        hdf5_require(file, is_old || hdf5_take_length(file, &layout) >= dataset->size);
        if (address != HDF5_UNDEFINED)
            dataset->stored = hdf5_bytes_at(file, address, dataset->size);
    } else if (class == CHUNKED && version < 4) {
        axes = is_old ? axes : cursor_take_number(&layout, 1);
        dataset->chunking.start.address = hdf5_take_address(file, &layout);
        take_chunk_shape(dataset, &layout, axes, 4);
    } else if (class == CHUNKED) {
        take_chunk_index(dataset, &layout);
    }
    hdf5_require(file, class <= VIRTUAL);
    return class != VIRTUAL;
}

// The element that the writer chose for whatever it doesn't write. Empty if it chose none.
static Bytes fill_value(const Dataset *dataset) {
    enum { NEVER_FILLS = 1, HAS_VALUE = 32 };
    Hdf5File *file = dataset->file;
    Cursor cursor = hdf5_cursor(file, hdf5_message(file, dataset->header, HDF5_FILL_VALUE));
    bool has_value;
    if (!cursor.rest.data) {
        cursor.rest = hdf5_message(file, dataset->header, HDF5_OLD_FILL_VALUE);
        has_value = cursor.rest.data;
    } else if (hdf5_take_version(file, &cursor, "fill value", 1, 3) < 3) {
        const uint8_t *fields = cursor_take(&cursor, 3).data;
        has_value = fields[1] != NEVER_FILLS && fields[2];
    } else {
        uint64_t flags = cursor_take_number(&cursor, 1);
        has_value = (flags >> 2 & 3) != NEVER_FILLS && flags & HAS_VALUE;
    }
    Bytes value = has_value ? cursor_take(&cursor, cursor_take_number(&cursor, 4)) : (Bytes){0};
    hdf5_require(file, !value.size || value.size == dataset->type.size);
    return value;
}

// Gives the tensor memory of its own, unless that is beyond the allowance.
static bool allocate(Dataset *dataset) {
    Tensor *tensor = &dataset->tensor;
    if (!hdf5_may_unpack(dataset->file, dataset->size))
        return false;
    // The buffer is not the tensor's, so that it lasts whoever retains and releases the tensor.
    tensor->data = buffer_create(dataset->file->context, (size_t)dataset->size)->data;
    return true;
}

static void fill(const Tensor *tensor, Bytes value) {
    static const uint64_t zero = 0;
    Tensor scalar = {tensor->element, .data = value.size ? (const void *)value.data : &zero};
    Tensor repeated = tensor_broadcast(&scalar, tensor->rank, tensor->sizes);
    tensor_assign(tensor, &repeated);
}

// Unpacks a chunk, and copies the part of it that is within the dataset.
static const char *place_chunk(const Dataset *dataset, const Hdf5Unpacker *unpacker,
                               Hdf5Chunk chunk) {
    const Hdf5Chunking *chunking = &dataset->chunking;
    Tensor target = dataset->tensor, source = target;
    int64_t stride = 1;
    for (int axis = target.rank; axis-- > 0;) {
        uint64_t count = hdf5_chunks_along(chunking, axis);
        int64_t size = (int64_t)chunking->sizes[axis],
                start = (int64_t)(chunk.number % count) * size;
        chunk.number /= count;
        source.sizes[axis] = MINIMUM(size, target.sizes[axis] - start);
        source.strides[axis] = stride;
        stride *= size;
        target = tensor_sliced(&target, axis, start, source.sizes[axis], 1);
    }
    if (dataset->chunk_flags & EDGES_ARE_UNFILTERED && tensor_count(&source) < stride)
        chunk.skipped_filters = UINT32_MAX;
    Bytes bytes = hdf5_bytes_at(dataset->file, chunk.address, chunk.packed_size);
    const char *problem = hdf5_unpack(unpacker, chunk.skipped_filters, &bytes);
    source.data = bytes.data;
    if (!problem)
        tensor_assign(&target, &source);
    return problem;
}

// A chunk is unpacked whole, however little of it is within the dataset.
static bool may_unpack_chunks(const Dataset *dataset, Hdf5Chunks chunks) {
    FOR_EACH (Hdf5Chunk, chunk, chunks) {
        Bytes packed = hdf5_bytes_at(dataset->file, chunk.address, chunk.packed_size);
        if (!hdf5_may_unpack(dataset->file, MAXIMUM(packed.size, dataset->chunking.chunk_size)))
            return false;
    }
    return true;
}

// Reads a dataset that is chunked, or not stored at all.
static const char *assemble(Dataset *dataset) {
    Hdf5File *file = dataset->file;
    Hdf5Chunking *chunking = &dataset->chunking;
    Hdf5Filters filters =
        hdf5_parse_filters(file, hdf5_message(file, dataset->header, HDF5_FILTERS));
    chunking->is_filtered = filters.count;
    Hdf5Chunks chunks = chunking->space ? hdf5_list_chunks(file, chunking) : (Hdf5Chunks){0};
    Bytes value = fill_value(dataset);
    // libhdf5 would make up zeroes, but this is what a writer leaves that was stopped half way.
    if (!chunks.count && !value.size)
        return unwritten;
    if (!may_unpack_chunks(dataset, chunks) || !allocate(dataset))
        return too_large;
    uint64_t whole_count = 1;
    for (int axis = 0; chunks.count && axis < dataset->space.rank; axis++)
        whole_count *= hdf5_chunks_along(chunking, axis);
    if (chunks.count < whole_count)
        fill(&dataset->tensor, value);
    Hdf5Unpacker unpacker = hdf5_unpacker(file, filters, chunks.count ? chunking->chunk_size : 0);
    const char *problem = NULL;
    for (size_t i = 0; !problem && i < chunks.count; i++)
        problem = place_chunk(dataset, &unpacker, chunks.items[i]);
    buffer_discard(unpacker.room);
    return problem;
}

// The target may be the source.
static void swap_bytes(uint8_t *target, const uint8_t *source, size_t size, size_t width) {
    // Eight bytes at a time. Reversing them all also reverses their elements, which is then undone.
    const uint64_t low_pairs = 0x0000FFFF0000FFFF;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        bool is_whole = size - at >= sizeof word;
        is_whole ? memcpy(&word, source + at, sizeof word) : memcpy(&word, source + at, size - at);
        word = __builtin_bswap64(word);
        word = width <= 4 ? word << 32 | word >> 32 : word;
        word = width == 2 ? (word & low_pairs) << 16 | (word >> 16 & low_pairs) : word;
        is_whole ? memcpy(target + at, &word, sizeof word) : memcpy(target + at, &word, size - at);
    }
}

static const char *read_numbers(Dataset *dataset) {
    Tensor *tensor = &dataset->tensor;
    if (!dataset->size) {
        tensor->data = "";
        return NULL;
    }
    tensor->data = dataset->stored.data;
    const char *problem = tensor->data ? NULL : assemble(dataset);
    if (problem || !dataset->type.is_big_endian)
        return problem;
    const uint8_t *source = tensor->data;
    if (dataset->stored.data && !allocate(dataset))
        return too_large;
    swap_bytes(tensor_memory(tensor), source, (size_t)dataset->size, (size_t)dataset->type.size);
    return NULL;
}

static const char *outline(Dataset *dataset, Element opaque) {
    Context *context = dataset->file->context;
    const Hdf5Type *type = &dataset->type;
    const Hdf5Space *space = &dataset->space;
    Element element = type->kind == HDF5_OPAQUE && type->size == 2 ? opaque : type->element;
    if (!element)
        return string_format(context->arena, "it holds %s, not plain numbers", type->name);
    if (space->rank > MAX_RANK)
        return string_format(context->arena, "it has more than %d axes", MAX_RANK);
    if (!space->rank && !space->count)
        return unwritten;
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < space->rank; axis++)
        sizes[axis] = (int64_t)MINIMUM(space->sizes[axis], INT64_MAX);
    dataset->tensor = tensor_outline(context, element, space->rank, sizes);
    dataset->size = space->count * type->size;
    return NULL;
}

const char *hdf5_read_dataset(Hdf5File *file, Hdf5Header header, Element opaque, Tensor *tensor) {
    Bytes layout = hdf5_message(file, header, HDF5_LAYOUT);
    if (!layout.data)
        return "it is not a dataset";
    Dataset dataset = {file, header};
    dataset.type = hdf5_parse_type(file, hdf5_message(file, header, HDF5_DATATYPE));
    dataset.space = hdf5_parse_space(file, hdf5_message(file, header, HDF5_DATASPACE));
    const char *problem = outline(&dataset, opaque);
    if (problem)
        return problem;
    if (hdf5_message(file, header, HDF5_EXTERNAL_FILES).data ||
        !parse_layout(&dataset, hdf5_cursor(file, layout)))
        return elsewhere;
    problem = read_numbers(&dataset);
    if (!problem)
        *tensor = dataset.tensor;
    return problem;
}
