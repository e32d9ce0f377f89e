#include "wire/hdf5/heap.h"

#include "wire/hdf5/btree.h"
#include "wire/hdf5/filter.h"

#include <string.h>

Bytes hdf5_local_heap(const Hdf5File *file, uint64_t address) {
    Cursor header = hdf5_begin_block(file, address, "HEAP");
    hdf5_take_version(file, &header, "local heap", 0, 0);
    cursor_take(&header, 3);
    uint64_t size = hdf5_take_length(file, &header);
    hdf5_take_length(file, &header); // the first free place
    return hdf5_bytes_at(file, hdf5_take_address(file, &header), size);
}

// The objects of a collection, as Bytes by index.
static Map *read_collection(Hdf5File *file, uint64_t address) {
    // The collection and each object begin with eight bytes and a length.
    size_t padding = (size_t)hdf5_padding(file->length_size);
    size_t header_size = 8 + file->length_size + padding;
    Cursor cursor = hdf5_begin_block(file, address, "GCOL");
    hdf5_take_version(file, &cursor, "global heap", 1, 1);
    cursor_take(&cursor, 3);
    cursor.rest = hdf5_bytes_at(file, address, hdf5_take_length(file, &cursor));
    hdf5_spend(file, cursor.rest.size);
    cursor_take(&cursor, header_size);

    Map *objects = COPY_ARRAY(file->scratch, Map, &(Map){file->scratch}, 1);
    while (cursor.rest.size >= header_size) {
        uint64_t index = cursor_take_number(&cursor, 2);
        if (!index) // the rest is free
            break;
        cursor_take(&cursor, 6);
        uint64_t size = hdf5_take_length(file, &cursor);
        cursor_take(&cursor, padding);
        Bytes object = cursor_take(&cursor, size);
        cursor_take(&cursor, hdf5_padding(size));
        *map_slot(objects, KEY_OF(index)) = COPY_ARRAY(file->scratch, Bytes, &object, 1);
    }
    return objects;
}

Bytes hdf5_global_object(Hdf5File *file, uint64_t address, uint64_t index) {
    void **collection = map_slot(&file->collections, KEY_OF(address));
    if (!*collection)
        *collection = read_collection(file, address);
    const Bytes *object = map_find(*collection, KEY_OF(index));
    hdf5_require(file, object);
    hdf5_spend(file, object->size);
    return *object;
}

// A fractal heap is a range of offsets, which is laid out as a table. The first two rows have
// blocks of one size, and each further row has blocks twice as large as the last. A block up to
// some size is direct: it holds objects. A larger one is indirect: it is such a table again.
// Objects that are too large for a block are stored on their own, and are called huge.

enum { CHECKS_DIRECT_BLOCKS = 2 };
enum { MANAGED_OBJECT = 0, HUGE_OBJECT = 1, TINY_OBJECT = 2 };

typedef struct {
    uint64_t offset;
    Bytes bytes;
} DirectBlock;

// Where a block or a huge object is in the file. The rest matters only in a heap with filters.
typedef struct {
    uint64_t address, packed_size;
    uint32_t skipped_filters;
} Place;

struct Hdf5Heap {
    uint64_t address, flags;
    Hdf5Filters filters;
    unsigned width_bits, first_bits, direct_bits; // logarithms of a row's length, and of sizes
    size_t offset_size, size_size;                // of the two fields that identify an object
    VECTOR(DirectBlock) blocks;                   // by rising offset
    Map huge_objects;                             // their records in the B-tree, by number
};

static Bytes read_stored(Hdf5File *file, const Hdf5Heap *heap, Place place, uint64_t size) {
    hdf5_spend(file, size);
    if (!heap->filters.count)
        return hdf5_bytes_at(file, place.address, size);
    hdf5_spend(file, place.packed_size);
    Hdf5Unpacker unpacker = hdf5_unpacker(file, heap->filters, size);
    Bytes bytes = hdf5_bytes_at(file, place.address, place.packed_size);
    const char *problem = hdf5_unpack(&unpacker, place.skipped_filters, &bytes);
    REQUIRE(file->context, !problem, "%s: %s", file->complaint, problem);
    bytes.data = arena_copy(file->scratch, bytes.data, bytes.size, 1);
    buffer_discard(unpacker.room);
    return bytes;
}

static void take_packing(const Hdf5File *file, Cursor *cursor, Place *place) {
    place->packed_size = hdf5_take_length(file, cursor);
    place->skipped_filters = (uint32_t)cursor_take_number(cursor, 4);
}

// What follows the signature in both kinds of block.
static void take_block_header(const Hdf5File *file, const Hdf5Heap *heap, Cursor *block,
                              uint64_t offset) {
    hdf5_take_version(file, block, "fractal heap", 0, 0);
    hdf5_require(file, hdf5_take_address(file, block) == heap->address);
    hdf5_require(file, cursor_take_number(block, heap->offset_size) == offset);
}

static void read_direct_block(Hdf5File *file, Hdf5Heap *heap, Place place, uint64_t offset,
                              unsigned size_bits) {
    Bytes bytes = read_stored(file, heap, place, UINT64_C(1) << size_bits);
    Cursor block = hdf5_cursor(file, bytes);
    hdf5_require(file, !memcmp(cursor_take(&block, 4).data, "FHDB", 4));
    take_block_header(file, heap, &block, offset);
    if (heap->flags & CHECKS_DIRECT_BLOCKS) {
        // The checksum is of the whole block, with zeroes in its own place.
        size_t at = bytes.size - block.rest.size;
        uint64_t checksum = cursor_take_number(&block, 4);
        uint8_t *copy = arena_copy(file->scratch, bytes.data, bytes.size, 1);
        memset(copy + at, 0, 4);
        hdf5_verify(file, (Bytes){copy, bytes.size}, checksum);
    }
    PUSH(file->scratch, heap->blocks, (DirectBlock){offset, bytes});
}

// A table within a table has fewer rows, which bounds the recursion.
static void read_indirect_block(Hdf5File *file, Hdf5Heap *heap, uint64_t address, uint64_t offset,
                                unsigned rows) {
    unsigned row_bits = heap->first_bits + heap->width_bits;
    hdf5_require(file, row_bits + rows <= 64);
    Cursor block = hdf5_begin_block(file, address, "FHIB");
    take_block_header(file, heap, &block, offset);
    for (uint64_t i = 0; i < (uint64_t)rows << heap->width_bits; i++) {
        unsigned row = (unsigned)(i >> heap->width_bits);
        unsigned size_bits = heap->first_bits + (row ? row - 1 : 0);
        bool is_direct = size_bits <= heap->direct_bits;
        Place place = {hdf5_take_address(file, &block)};
        if (is_direct && heap->filters.count)
            take_packing(file, &block, &place);
        if (place.address != HDF5_UNDEFINED && is_direct) {
            read_direct_block(file, heap, place, offset, size_bits);
        } else if (place.address != HDF5_UNDEFINED) {
            hdf5_require(file, size_bits >= row_bits);
            read_indirect_block(file, heap, place.address, offset, size_bits - row_bits + 1);
        }
        offset += UINT64_C(1) << size_bits;
    }
    hdf5_end_checked_block(file, address, &block);
}

// The size of what says where a huge object is, in its identifier or its record.
static size_t huge_place_size(const Hdf5File *file, const Hdf5Heap *heap) {
    return file->address_size +
           (heap->filters.count ? 2 * file->length_size + 4 : file->length_size);
}

static void list_huge_objects(Hdf5File *file, Hdf5Heap *heap, uint64_t address) {
    Hdf5Records records = hdf5_tree_records(
        file, address, heap->filters.count ? HDF5_FILTERED_HUGE_OBJECTS : HDF5_HUGE_OBJECTS);
    FOR_EACH_ITEM (Bytes, record, records) {
        Cursor cursor = hdf5_cursor(file, *record);
        cursor_take(&cursor, huge_place_size(file, heap));
        uint64_t number = hdf5_take_length(file, &cursor);
        *map_slot(&heap->huge_objects, KEY_OF(number)) = record;
    }
}

static unsigned bits_of_power(const Hdf5File *file, uint64_t power) {
    hdf5_require(file, power == UINT64_C(1) << hdf5_log2(power));
    return hdf5_log2(power);
}

const Hdf5Heap *hdf5_fractal_heap(Hdf5File *file, uint64_t address) {
    Hdf5Heap *heap = NEW(file->scratch, Hdf5Heap);
    *heap = (Hdf5Heap){address, .huge_objects = {file->scratch}};
    Cursor header = hdf5_begin_block(file, address, "FRHP");
    hdf5_take_version(file, &header, "fractal heap", 0, 0);
    uint64_t identifier_size = cursor_take_number(&header, 2);
    uint64_t filters_size = cursor_take_number(&header, 2);
    heap->flags = cursor_take_number(&header, 1);
    uint64_t largest_object = cursor_take_number(&header, 4);
    hdf5_take_length(file, &header); // the number of the next huge object
    uint64_t huge_tree = hdf5_take_address(file, &header);
    cursor_take(&header, file->address_size + 9 * file->length_size); // free space, and statistics
    heap->width_bits = bits_of_power(file, cursor_take_number(&header, 2));
    heap->first_bits = bits_of_power(file, hdf5_take_length(file, &header));
    heap->direct_bits = bits_of_power(file, hdf5_take_length(file, &header));
    heap->offset_size = (size_t)hdf5_divide_up(cursor_take_number(&header, 2), 8);
    heap->size_size = MINIMUM((heap->direct_bits + 7) / 8, hdf5_field_size(largest_object));
    cursor_take(&header, 2); // the rows that the root begins with
    Place root = {hdf5_take_address(file, &header)};
    unsigned rows = (unsigned)cursor_take_number(&header, 2);
    if (filters_size) {
        take_packing(file, &header, &root);
        heap->filters = hdf5_parse_filters(file, cursor_take(&header, filters_size));
    }
    hdf5_end_checked_block(file, address, &header);

    hdf5_require(file, heap->offset_size <= sizeof(uint64_t));
    if (root.address != HDF5_UNDEFINED && rows)
        read_indirect_block(file, heap, root.address, 0, rows);
    else if (root.address != HDF5_UNDEFINED)
        read_direct_block(file, heap, root, 0, heap->first_bits);
    if (huge_tree != HDF5_UNDEFINED && identifier_size <= huge_place_size(file, heap))
        list_huge_objects(file, heap, huge_tree);
    return heap;
}

static Bytes managed_object(Hdf5File *file, const Hdf5Heap *heap, Cursor identifier) {
    uint64_t offset = cursor_take_number(&identifier, heap->offset_size);
    uint64_t size = cursor_take_number(&identifier, heap->size_size);
    hdf5_require(file, heap->blocks.count);
    const DirectBlock *block = heap->blocks.items;
    for (size_t count = heap->blocks.count; count > 1; count -= count / 2)
        if (block[count / 2].offset <= offset)
            block += count / 2;
    Cursor cursor = hdf5_cursor(file, block->bytes);
    cursor_take(&cursor, offset - block->offset);
    Bytes object = cursor_take(&cursor, size);
    hdf5_spend(file, size);
    return object;
}

// The identifier says where the object is, if it is long enough. Otherwise it is a number.
static Bytes huge_object(Hdf5File *file, const Hdf5Heap *heap, Cursor cursor) {
    if (cursor.rest.size < huge_place_size(file, heap)) {
        uint64_t number = cursor_take_number(&cursor, MINIMUM(cursor.rest.size, sizeof number));
        const Bytes *record = map_find(&heap->huge_objects, KEY_OF(number));
        hdf5_require(file, record);
        cursor.rest = *record;
    }
    Place place = {hdf5_take_address(file, &cursor)};
    if (heap->filters.count)
        take_packing(file, &cursor, &place);
    return read_stored(file, heap, place, hdf5_take_length(file, &cursor));
}

Bytes hdf5_heap_object(Hdf5File *file, const Hdf5Heap *heap, Bytes identifier) {
    hdf5_require(file, heap);
    Cursor cursor = hdf5_cursor(file, identifier);
    uint64_t first = cursor_take_number(&cursor, 1), kind = first >> 4;
    if (kind == MANAGED_OBJECT)
        return managed_object(file, heap, cursor);
    if (kind == HUGE_OBJECT)
        return huge_object(file, heap, cursor);
    hdf5_require(file, kind == TINY_OBJECT); // which is within its identifier
    return cursor_take(&cursor, (first & 15) + 1);
}
