#include "wire/hdf5/attribute.h"

#include "base/text.h"
#include "wire/hdf5/heap.h"
#include "wire/hdf5/type.h"

enum { TYPE_IS_SHARED = 1, SPACE_IS_SHARED = 2 };

static Bytes take_string(Hdf5File *file, Cursor *values, const Hdf5Type *type) {
    if (type->kind == HDF5_FIXED_STRING) {
        Bytes string = cursor_take(values, type->size);
        while (type->is_padded_with_spaces && string.size && string.data[string.size - 1] == ' ')
            string.size--;
        return string;
    }
    uint64_t size = cursor_take_number(values, 4);
    uint64_t collection = hdf5_take_address(file, values);
    uint64_t index = cursor_take_number(values, 4);
    if (!size)
        return bytes_of_string("");
    Bytes string = hdf5_global_object(file, collection, index);
    hdf5_require(file, string.size == size);
    return string;
}

static void read_attribute(Hdf5File *file, Cursor cursor, Map *attributes) {
    enum { NAME, TYPE, SPACE, PARTS };
    unsigned version = hdf5_take_version(file, &cursor, "attribute", 1, 3);
    uint64_t flags = cursor_take_number(&cursor, 1);
    flags = version == 1 ? 0 : flags;
    Cursor sizes = hdf5_cursor(file, cursor_take(&cursor, 2 * (size_t)PARTS));
    cursor_take(&cursor, version == 3 ? 1 : 0); // the encoding of the name
    Bytes parts[PARTS];
    for (int i = 0; i < PARTS; i++) {
        parts[i] = cursor_take(&cursor, cursor_take_number(&sizes, 2));
        cursor_take(&cursor, version == 1 ? hdf5_padding(parts[i].size) : 0);
    }
    Hdf5Message type_message = {HDF5_DATATYPE, flags & TYPE_IS_SHARED, parts[TYPE]};
    Hdf5Type type = hdf5_parse_type(file, hdf5_message_contents(file, type_message));
    if (type.kind != HDF5_FIXED_STRING && type.kind != HDF5_VARIABLE_STRING)
        return;
    Hdf5Message space_message = {HDF5_DATASPACE, flags & SPACE_IS_SHARED, parts[SPACE]};
    uint64_t count = hdf5_parse_space(file, hdf5_message_contents(file, space_message)).count;

    Arena *arena = attributes->arena;
    Strings *strings = NEW(arena, Strings);
    while (strings->count < count) {
        hdf5_spend(file, sizeof *strings->items);
        PUSH(arena, *strings, string_from_bytes(arena, take_string(file, &cursor, &type)));
    }
    map_put(attributes, string_from_bytes(file->scratch, parts[NAME]), strings);
}

void hdf5_read_attributes(Hdf5File *file, Hdf5Header header, Map *attributes) {
    Hdf5Records messages = hdf5_all_messages(file, header, HDF5_ATTRIBUTE);
    FOR_EACH (Bytes, message, messages)
        read_attribute(file, hdf5_cursor(file, message), attributes);
}
