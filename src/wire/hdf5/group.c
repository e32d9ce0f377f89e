#include "wire/hdf5/group.h"

#include "base/text.h"
#include "wire/hdf5/btree.h"
#include "wire/hdf5/heap.h"

#include <stdlib.h>
#include <string.h>

// The flags of a link.
enum { SIZE_FIELD = 3, HAS_ORDER = 4, HAS_KIND = 8, HAS_ENCODING = 16 };
enum { HARD_LINK = 0, SYMBOL_OF_SOFT_LINK = 2 };

static const char *name_of(Hdf5File *file, Bytes bytes) {
    hdf5_spend(file, bytes.size + sizeof(Hdf5Link));
    const char *name = string_from_bytes(file->scratch, bytes);
    hdf5_require(file, *name && !strchr(name, '/'));
    return name;
}

static Hdf5Link parse_link(Hdf5File *file, Bytes message) {
    Cursor cursor = hdf5_cursor(file, message);
    Hdf5Link link;
    hdf5_take_version(file, &cursor, "link", 1, 1);
    uint64_t flags = cursor_take_number(&cursor, 1);
    link.is_hard = cursor_take_number(&cursor, flags & HAS_KIND ? 1 : 0) == HARD_LINK;
    link.order = cursor_take_number(&cursor, flags & HAS_ORDER ? 8 : 0);
    cursor_take(&cursor, flags & HAS_ENCODING ? 1 : 0);
    uint64_t size = cursor_take_number(&cursor, (size_t)1 << (flags & SIZE_FIELD));
    link.name = name_of(file, cursor_take(&cursor, size));
    link.address = link.is_hard ? hdf5_take_address(file, &cursor) : HDF5_UNDEFINED;
    return link;
}

static Hdf5Link take_symbol(Hdf5File *file, Cursor *node, Bytes heap) {
    Cursor names = hdf5_cursor(file, heap);
    cursor_take(&names, hdf5_take_length(file, node));
    size_t size = strnlen((const char *)names.rest.data, names.rest.size);
    Hdf5Link link = {name_of(file, cursor_take(&names, size + 1))};
    link.address = hdf5_take_address(file, node);
    link.is_hard = cursor_take_number(node, 4) != SYMBOL_OF_SOFT_LINK;
    cursor_take(node, 20); // a copy of what the header says
    return link;
}

static Hdf5Links read_symbol_table(Hdf5File *file, Cursor message) {
    Hdf5Links links = {0};
    Hdf5Records records = hdf5_old_tree_records(file, hdf5_take_address(file, &message),
                                                HDF5_TREE_OF_SYMBOLS, file->length_size);
    Bytes heap = hdf5_local_heap(file, hdf5_take_address(file, &message));
    FOR_EACH (Bytes, record, records) {
        Cursor entry = hdf5_cursor(file, record);
        hdf5_take_length(file, &entry); // the key
        uint64_t address = hdf5_take_address(file, &entry);
        Cursor node = hdf5_begin_block(file, address, "SNOD");
        hdf5_take_version(file, &node, "symbol table", 1, 1);
        cursor_take(&node, 1);
        for (uint64_t count = cursor_take_number(&node, 2); count; count--)
            PUSH(file->scratch, links, take_symbol(file, &node, heap));
        hdf5_end_block(file, address, &node);
    }
    return links;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const Hdf5Link *)a)->name, ((const Hdf5Link *)b)->name);
}

static int compare_orders(const void *a, const void *b) {
    uint64_t first = ((const Hdf5Link *)a)->order, second = ((const Hdf5Link *)b)->order;
    return first == second ? compare_names(a, b) : first < second ? -1 : 1;
}

Hdf5Links hdf5_links(Hdf5File *file, Hdf5Header header) {
    Bytes table = hdf5_message(file, header, HDF5_SYMBOL_TABLE);
    Hdf5Links links =
        table.data ? read_symbol_table(file, hdf5_cursor(file, table)) : (Hdf5Links){0};
    Hdf5Records messages = hdf5_all_messages(file, header, HDF5_LINK);
    FOR_EACH (Bytes, message, messages)
        PUSH(file->scratch, links, parse_link(file, message));
    if (!links.count)
        return links;
    qsort(links.items, links.count, sizeof *links.items, compare_names);
    for (size_t i = 1; i < links.count; i++)
        hdf5_require(file, !string_equal(links.items[i - 1].name, links.items[i].name));
    qsort(links.items, links.count, sizeof *links.items, compare_orders);
    return links;
}
