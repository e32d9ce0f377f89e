#include "wire/hdf5/chunk_index.h"

#include "wire/hdf5/btree.h"

#include <stdlib.h>

typedef struct {
    Hdf5File *file;
    const Hdf5Chunking *chunking;
    Hdf5Chunks chunks;
    // An array has an entry for each chunk that the dataset could grow into. They are in row-major
    // order, except that the axis without a limit is the outermost.
    int outer_axis;
    size_t entry_size;
    uint64_t page_entries; // a block with more is cut into pages, which each have a checksum
} Listing;

uint64_t hdf5_chunks_along(const Hdf5Chunking *chunking, int axis) {
    return hdf5_divide_up(chunking->space->sizes[axis], chunking->sizes[axis]);
}

static uint64_t most_chunks_along(const Hdf5Chunking *chunking, int axis) {
    return hdf5_divide_up(chunking->space->limits[axis], chunking->sizes[axis]);
}

// `place` counts chunks along each axis.
static void add_chunk(Listing *listing, Hdf5Chunk chunk, const uint64_t *place) {
    for (int axis = 0; axis < listing->chunking->space->rank; axis++) {
        uint64_t count = hdf5_chunks_along(listing->chunking, axis);
        if (place[axis] >= count)
            return;
        chunk.number = chunk.number * count + place[axis];
    }
    hdf5_spend(listing->file, sizeof chunk);
    PUSH(listing->file->scratch, listing->chunks, chunk);
}

static void add_chunk_of_array(Listing *listing, Hdf5Chunk chunk, uint64_t index) {
    uint64_t place[HDF5_MOST_AXES] = {0};
    for (int axis = listing->chunking->space->rank; axis-- > 0;) {
        if (axis == listing->outer_axis)
            continue;
        uint64_t count = most_chunks_along(listing->chunking, axis);
        place[axis] = index % count;
        index /= count;
    }
    place[listing->outer_axis] = index;
    add_chunk(listing, chunk, place);
}

// An address, and with filters a size and a mask. The size takes whatever room those leave.
static Hdf5Chunk parse_entry(const Listing *listing, Bytes entry) {
    Cursor cursor = hdf5_cursor(listing->file, entry);
    Hdf5Chunk chunk = {.address = hdf5_take_address(listing->file, &cursor),
                       .packed_size = listing->chunking->chunk_size};
    if (listing->chunking->is_filtered) {
        cursor_require(&cursor, cursor.rest.size > 4);
        Bytes size = cursor_take(&cursor, cursor.rest.size - 4);
        chunk.packed_size = little_endian_at(size.data, MINIMUM(size.size, sizeof(uint64_t)));
        chunk.skipped_filters = (uint32_t)cursor_take_number(&cursor, 4);
    }
    cursor_require(&cursor, !cursor.rest.size);
    return chunk;
}

static void list_old_tree(Listing *listing, uint64_t address) {
    Hdf5File *file = listing->file;
    const Hdf5Chunking *chunking = listing->chunking;
    int rank = chunking->space->rank;
    Hdf5Records records =
        hdf5_old_tree_records(file, address, HDF5_TREE_OF_CHUNKS, 16 + 8 * (size_t)rank);
    FOR_EACH (Bytes, record, records) {
        Cursor cursor = hdf5_cursor(file, record);
        Hdf5Chunk chunk = {.packed_size = cursor_take_number(&cursor, 4)};
        chunk.skipped_filters = (uint32_t)cursor_take_number(&cursor, 4);
        uint64_t place[HDF5_MOST_AXES] = {0};
        for (int axis = 0; axis < rank; axis++) {
            uint64_t start = cursor_take_number(&cursor, 8);
            hdf5_require(file, start % chunking->sizes[axis] == 0);
            place[axis] = start / chunking->sizes[axis];
        }
        cursor_take(&cursor, 8); // the start along the bytes of an element
        chunk.address = hdf5_take_address(file, &cursor);
        add_chunk(listing, chunk, place);
    }
}

static void list_tree(Listing *listing, uint64_t address) {
    size_t rank = (size_t)listing->chunking->space->rank;
    Hdf5Records records =
        hdf5_tree_records(listing->file, address,
                          listing->chunking->is_filtered ? HDF5_FILTERED_CHUNKS : HDF5_CHUNKS);
    FOR_EACH (Bytes, record, records) {
        Cursor cursor = hdf5_cursor(listing->file, record);
        Hdf5Chunk chunk = parse_entry(listing, cursor_take(&cursor, record.size - 8 * rank));
        uint64_t place[HDF5_MOST_AXES] = {0};
        for (size_t axis = 0; axis < rank; axis++)
            place[axis] = cursor_take_number(&cursor, 8);
        add_chunk(listing, chunk, place);
    }
}

static void list_single(Listing *listing, uint64_t address) {
    add_chunk_of_array(listing, listing->chunking->start, 0);
}

// All chunks lie one after the other.
static void list_implicit(Listing *listing, uint64_t address) {
    uint64_t size = listing->chunking->chunk_size, count = 1;
    for (int axis = 0; axis < listing->chunking->space->rank; axis++)
        count = hdf5_product(count, most_chunks_along(listing->chunking, axis));
    hdf5_bytes_at(listing->file, address, hdf5_product(count, size));
    hdf5_spend(listing->file, count);
    for (uint64_t i = 0; i < count; i++)
        add_chunk_of_array(listing, (Hdf5Chunk){0, address + i * size, size}, i);
}

static Cursor begin_array_block(const Listing *listing, uint64_t address, const char *signature) {
    Cursor block = hdf5_begin_block(listing->file, address, signature);
    hdf5_take_version(listing->file, &block, "array of chunks", 0, 0);
    cursor_require(&block, cursor_take_number(&block, 1) == listing->chunking->is_filtered);
    return block;
}

static uint64_t take_power(Cursor *cursor) {
    uint64_t bits = cursor_take_number(cursor, 1);
    cursor_require(cursor, bits < 64);
    return UINT64_C(1) << bits;
}

// Takes `count` entries of an array, from number `first` on.
static void take_entries(Listing *listing, Cursor *block, uint64_t first, uint64_t count) {
    for (uint64_t i = 0; i < count; i++) {
        Hdf5Chunk chunk = parse_entry(listing, cursor_take(block, listing->entry_size));
        if (chunk.address != HDF5_UNDEFINED)
            add_chunk_of_array(listing, chunk, first + i);
    }
}

// 0 for a block that holds its entries itself.
static uint64_t page_count(const Listing *listing, uint64_t entries) {
    return entries > listing->page_entries ? hdf5_divide_up(entries, listing->page_entries) : 0;
}

// A data block of either kind of array.
typedef struct {
    uint64_t address;
    uint64_t first, count; // of its entries
    Bytes written;         // a bit for each page, from `first_bit` on; the highest comes first
    uint64_t first_bit;
} DataBlock;

// `cursor` is past the block's header.
static void take_data(Listing *listing, Cursor cursor, DataBlock block) {
    Hdf5File *file = listing->file;
    uint64_t pages = page_count(listing, block.count);
    take_entries(listing, &cursor, block.first, pages ? 0 : block.count);
    hdf5_end_checked_block(file, block.address, &cursor);
    for (uint64_t page = 0; page < pages; page++) {
        uint64_t done = page * listing->page_entries, bit = block.first_bit + page;
        uint64_t count = MINIMUM(listing->page_entries, block.count - done);
        uint64_t address = (uint64_t)(cursor.rest.data - file->image.data);
        hdf5_require(file, bit / 8 < block.written.size);
        if (block.written.data[bit / 8] << bit % 8 & 128) {
            take_entries(listing, &cursor, block.first + done, count);
            hdf5_end_checked_block(file, address, &cursor);
        } else {
            cursor_take(&cursor, hdf5_product(count, listing->entry_size));
            cursor_take(&cursor, 4);
        }
    }
}

static void list_fixed_array(Listing *listing, uint64_t address) {
    Hdf5File *file = listing->file;
    Cursor header = begin_array_block(listing, address, "FAHD");
    listing->entry_size = (size_t)cursor_take_number(&header, 1);
    listing->page_entries = take_power(&header);
    DataBlock block = {.count = hdf5_take_length(file, &header)};
    block.address = hdf5_take_address(file, &header);
    hdf5_end_checked_block(file, address, &header);
    if (block.address == HDF5_UNDEFINED)
        return;
    Cursor cursor = begin_array_block(listing, block.address, "FADB");
    hdf5_require(file, hdf5_take_address(file, &cursor) == address);
    block.written = cursor_take(&cursor, hdf5_divide_up(page_count(listing, block.count), 8));
    take_data(listing, cursor, block);
}

// An extensible array has a few entries in its index block, and the others in rows of data blocks.
// From row to row, the size of the blocks and their number double in turns. The index block has
// the addresses for the first rows, and each later row has a block of addresses to itself.
typedef struct {
    uint64_t address;
    size_t position_size; // of a field in which a block says where it belongs
    // The row that is being read: its first entry, its number of blocks, and the entries in each.
    uint64_t first, blocks, entries;
} Rows;

static Cursor begin_row_block(const Listing *listing, const Rows *rows, uint64_t address,
                              const char *signature) {
    Cursor block = begin_array_block(listing, address, signature);
    cursor_require(&block, hdf5_take_address(listing->file, &block) == rows->address);
    cursor_take(&block, rows->position_size);
    return block;
}

static void take_row(Listing *listing, const Rows *rows, Cursor *addresses, Bytes written) {
    for (uint64_t i = 0; i < rows->blocks; i++) {
        DataBlock block = {hdf5_take_address(listing->file, addresses),
                           rows->first + i * rows->entries, rows->entries, written,
                           i * page_count(listing, rows->entries)};
        if (block.address != HDF5_UNDEFINED)
            take_data(listing, begin_row_block(listing, rows, block.address, "EADB"), block);
    }
}

static void read_later_row(Listing *listing, const Rows *rows, uint64_t address) {
    if (address == HDF5_UNDEFINED)
        return;
    Cursor block = begin_row_block(listing, rows, address, "EASB");
    uint64_t bytes_a_block = hdf5_divide_up(page_count(listing, rows->entries), 8);
    Bytes written = cursor_take(&block, hdf5_product(rows->blocks, bytes_a_block));
    take_row(listing, rows, &block, written);
    hdf5_end_checked_block(listing->file, address, &block);
}

static void list_extensible_array(Listing *listing, uint64_t address) {
    Hdf5File *file = listing->file;
    Cursor header = begin_array_block(listing, address, "EAHD");
    listing->entry_size = (size_t)cursor_take_number(&header, 1);
    unsigned most_bits = hdf5_log2(take_power(&header));
    Rows rows = {address, (most_bits + 7) / 8, cursor_take_number(&header, 1), 1};
    rows.entries = cursor_take_number(&header, 1);
    unsigned first_rows = 2 * hdf5_log2(cursor_take_number(&header, 1));
    listing->page_entries = take_power(&header);
    cursor_take(&header, 6 * file->length_size); // statistics
    uint64_t index_address = hdf5_take_address(file, &header);
    hdf5_end_checked_block(file, address, &header);
    if (index_address == HDF5_UNDEFINED)
        return;

    Cursor index = begin_array_block(listing, index_address, "EAIB");
    hdf5_require(file, hdf5_take_address(file, &index) == address);
    take_entries(listing, &index, 0, rows.first);
    for (unsigned row = 0, least_bits = hdf5_log2(rows.entries); least_bits + row <= most_bits;
         row++) {
        if (row < first_rows)
            take_row(listing, &rows, &index, (Bytes){0});
        else
            read_later_row(listing, &rows, hdf5_take_address(file, &index));
        rows.first += rows.blocks * rows.entries;
        *(row % 2 ? &rows.blocks : &rows.entries) *= 2;
    }
    hdf5_end_checked_block(file, index_address, &index);
}

static int compare_numbers(const void *a, const void *b) {
    uint64_t first = ((const Hdf5Chunk *)a)->number, second = ((const Hdf5Chunk *)b)->number;
    return (first > second) - (first < second);
}

Hdf5Chunks hdf5_list_chunks(Hdf5File *file, const Hdf5Chunking *chunking) {
    static void (*const listers[HDF5_INDEX_COUNT])(Listing *, uint64_t) = {
        [HDF5_INDEX_OLD_TREE] = list_old_tree,
        [HDF5_INDEX_SINGLE] = list_single,
        [HDF5_INDEX_IMPLICIT] = list_implicit,
        [HDF5_INDEX_FIXED_ARRAY] = list_fixed_array,
        [HDF5_INDEX_EXTENSIBLE_ARRAY] = list_extensible_array,
        [HDF5_INDEX_TREE] = list_tree};
    Listing listing = {file, chunking};
    for (int axis = 0; axis < chunking->space->rank; axis++)
        if (chunking->space->limits[axis] == HDF5_UNDEFINED)
            listing.outer_axis = axis;
    if (chunking->start.address != HDF5_UNDEFINED)
        listers[chunking->index](&listing, chunking->start.address);
    Hdf5Chunks chunks = listing.chunks;
    if (chunks.count)
        qsort(chunks.items, chunks.count, sizeof *chunks.items, compare_numbers);
    for (size_t i = 1; i < chunks.count; i++)
        hdf5_require(file, chunks.items[i - 1].number != chunks.items[i].number);
    return chunks;
}
