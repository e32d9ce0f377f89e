#include "wire/hdf5/header.h"

#include "base/text.h"
#include "wire/hdf5/btree.h"
#include "wire/hdf5/heap.h"

// The flags of a header of version 2, and of a message.
enum { SIZE_FIELD = 3, HAS_CREATION_ORDER = 4, HAS_STORAGE_LIMITS = 16, HAS_TIMES = 32 };
enum { IS_SHARED = 2, MUST_BE_KNOWN = 128 };
// Where a shared message is.
enum { IN_HEAP = 1, HEAP_IDENTIFIER_SIZE = 8 };

typedef struct {
    Hdf5File *file;
    bool is_old; // of version 1
    uint64_t flags;
    Hdf5Header messages;
} Parse;

static void read_messages(Parse *parse, Bytes bytes) {
    Hdf5File *file = parse->file;
    size_t type_size = parse->is_old ? 2 : 1;
    size_t unused = parse->is_old ? 3 : parse->flags & HAS_CREATION_ORDER ? 2 : 0;
    // A gap that is too small for a message may be left at the end.
    for (Cursor cursor = hdf5_cursor(file, bytes); cursor.rest.size >= type_size + 3 + unused;) {
        unsigned type = (unsigned)cursor_take_number(&cursor, type_size);
        uint64_t size = cursor_take_number(&cursor, 2);
        uint64_t flags = cursor_take_number(&cursor, 1);
        cursor_take(&cursor, unused);
        Hdf5Message message = {type, flags & IS_SHARED, cursor_take(&cursor, size)};
        if (type > HDF5_CACHE_IMAGE && flags & MUST_BE_KNOWN)
            hdf5_refuse(file, string_format(file->scratch, "a header message of type %u", type));
        if (type) {
            hdf5_spend(file, sizeof message);
            PUSH(file->scratch, parse->messages, message);
        }
    }
}

// Reads the `size` bytes of messages that end the block at `address`.
static void finish_block(Parse *parse, uint64_t address, Cursor block, uint64_t size) {
    Bytes messages = cursor_take(&block, size);
    if (parse->is_old)
        hdf5_end_block(parse->file, address, &block);
    else
        hdf5_end_checked_block(parse->file, address, &block);
    read_messages(parse, messages);
}

static void read_first_block(Parse *parse, uint64_t address) {
    Hdf5File *file = parse->file;
    parse->is_old = !bytes_are(hdf5_bytes_at(file, address, 4), "OHDR");
    Cursor block = hdf5_begin_block(file, address, parse->is_old ? "\1" : "OHDR");
    uint64_t size;
    if (parse->is_old) {
        cursor_take(&block, 7); // the numbers of messages and of links
        size = cursor_take_number(&block, 4);
        cursor_take(&block, 4);
    } else {
        hdf5_take_version(file, &block, "object header", 2, 2);
        parse->flags = cursor_take_number(&block, 1);
        cursor_take(&block, parse->flags & HAS_TIMES ? 16 : 0);
        cursor_take(&block, parse->flags & HAS_STORAGE_LIMITS ? 4 : 0);
        size = cursor_take_number(&block, (size_t)1 << (parse->flags & SIZE_FIELD));
    }
    finish_block(parse, address, block, size);
}

Hdf5Header hdf5_header(Hdf5File *file, uint64_t address) {
    Parse parse = {file};
    read_first_block(&parse, address);
    FOR_EACH (Hdf5Message, message, parse.messages) {
        if (message.type != HDF5_CONTINUATION)
            continue;
        Cursor cursor = hdf5_cursor(file, message.bytes);
        uint64_t next = hdf5_take_address(file, &cursor);
        uint64_t size = hdf5_take_length(file, &cursor);
        // The size of a newer block includes its signature and its checksum.
        finish_block(&parse, next, hdf5_begin_block(file, next, parse.is_old ? "" : "OCHK"),
                     parse.is_old ? size : size - 8);
    }
    return parse.messages;
}

static const Hdf5Message *find_message(Hdf5Header header, unsigned type) {
    FOR_EACH_ITEM (const Hdf5Message, message, header)
        if (message->type == type)
            return message;
    return NULL;
}

static Bytes message_in_heap(Hdf5File *file, unsigned type, Bytes identifier) {
    type = type == HDF5_OLD_FILL_VALUE ? HDF5_FILL_VALUE : type;
    hdf5_require(file, type < COUNT_OF(file->shared_heaps));
    return hdf5_heap_object(file, file->shared_heaps[type], identifier);
}

// A shared message is in a heap, or in the header of another object, such as a committed type.
// From there it may lead on to the heap.
Bytes hdf5_message_contents(Hdf5File *file, Hdf5Message message) {
    for (int step = 0; message.is_shared; step++) {
        Cursor cursor = hdf5_cursor(file, message.bytes);
        unsigned version = hdf5_take_version(file, &cursor, "shared message", 1, 3);
        if (cursor_take_number(&cursor, 1) == IN_HEAP && version == 3)
            return message_in_heap(file, message.type, cursor_take(&cursor, HEAP_IDENTIFIER_SIZE));
        cursor_take(&cursor, version == 1 ? 6 + file->length_size : 0);
        const Hdf5Message *found =
            find_message(hdf5_header(file, hdf5_take_address(file, &cursor)), message.type);
        hdf5_require(file, found && step == 0);
        message = *found;
    }
    return message.bytes;
}

Bytes hdf5_message(Hdf5File *file, Hdf5Header header, Hdf5MessageType type) {
    const Hdf5Message *message = find_message(header, type);
    return message ? hdf5_message_contents(file, *message) : (Bytes){0};
}

// A link's record is the hash of its name and its identifier. An attribute's is its identifier, its
// flags and more.
static Bytes dense_message(Hdf5File *file, const Hdf5Heap *heap, unsigned type, Bytes record) {
    Cursor cursor = hdf5_cursor(file, record);
    if (type == HDF5_LINK) {
        cursor_take(&cursor, 4);
        return hdf5_heap_object(file, heap, cursor.rest);
    }
    Bytes identifier = cursor_take(&cursor, HEAP_IDENTIFIER_SIZE);
    return cursor_take_number(&cursor, 1) & IS_SHARED ? message_in_heap(file, type, identifier)
                                                      : hdf5_heap_object(file, heap, identifier);
}

Hdf5Records hdf5_all_messages(Hdf5File *file, Hdf5Header header, Hdf5MessageType type) {
    Hdf5Records all = {0};
    FOR_EACH (Hdf5Message, message, header)
        if (message.type == type)
            PUSH(file->scratch, all, hdf5_message_contents(file, message));
    bool are_links = type == HDF5_LINK;
    Cursor storage = hdf5_cursor(
        file, hdf5_message(file, header, are_links ? HDF5_LINK_STORAGE : HDF5_ATTRIBUTE_STORAGE));
    if (!storage.rest.data)
        return all;
    hdf5_take_version(file, &storage, "dense storage", 0, 0);
    if (cursor_take_number(&storage, 1) & 1)
        cursor_take(&storage, are_links ? 8 : 2); // how many were ever created
    uint64_t address = hdf5_take_address(file, &storage);
    if (address == HDF5_UNDEFINED)
        return all;
    const Hdf5Heap *heap = hdf5_fractal_heap(file, address);
    Hdf5Records records = hdf5_tree_records(file, hdf5_take_address(file, &storage),
                                            are_links ? HDF5_LINK_NAMES : HDF5_ATTRIBUTE_NAMES);
    FOR_EACH (Bytes, record, records)
        PUSH(file->scratch, all, dense_message(file, heap, type, record));
    return all;
}

// Each entry of the table has a heap, and a bit for each type of message that goes there.
static void read_shared_table(Hdf5File *file, Cursor message) {
    hdf5_take_version(file, &message, "table of shared messages", 0, 0);
    uint64_t address = hdf5_take_address(file, &message);
    Cursor table = hdf5_begin_block(file, address, "SMTB");
    for (uint64_t count = cursor_take_number(&message, 1); count; count--) {
        cursor_take(&table, 2);
        uint64_t types = cursor_take_number(&table, 2);
        cursor_take(&table, 10 + file->address_size); // an index, which only writers need
        uint64_t place = hdf5_take_address(file, &table);
        const Hdf5Heap *heap = place == HDF5_UNDEFINED ? NULL : hdf5_fractal_heap(file, place);
        for (size_t type = 0; type < COUNT_OF(file->shared_heaps); type++)
            if (types >> type & 1)
                file->shared_heaps[type] = heap;
    }
    hdf5_end_checked_block(file, address, &table);
}

void hdf5_read_extension(Hdf5File *file) {
    if (file->extension == HDF5_UNDEFINED)
        return;
    Hdf5Header header = hdf5_header(file, file->extension);
    if (find_message(header, HDF5_DRIVER))
        hdf5_refuse(file, "a driver that spreads it over several files");
    if (find_message(header, HDF5_CACHE_IMAGE))
        hdf5_refuse(file, "a metadata cache image");
    Bytes table = hdf5_message(file, header, HDF5_SHARED_TABLE);
    if (table.data)
        read_shared_table(file, hdf5_cursor(file, table));
}
