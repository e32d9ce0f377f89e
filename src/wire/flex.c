#include "wire/flex.h"

#include "base/element.h"
#include "wire/cursor.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// A packed type is one of these, times four, plus the logarithm of a width.
enum {
    TYPE_NULL,
    TYPE_INT,
    TYPE_UINT,
    TYPE_FLOAT,
    TYPE_KEY,
    TYPE_STRING,
    TYPE_INDIRECT_INT,
    TYPE_INDIRECT_FLOAT = 8,
    TYPE_MAP,
    TYPE_VECTOR,
    TYPE_VECTOR_INT,
    TYPE_VECTOR_STRING = 15,
    TYPE_VECTOR_INT2,
    TYPE_VECTOR_FLOAT4 = 24,
    TYPE_BLOB,
    TYPE_BOOL,
    TYPE_VECTOR_BOOL = 36,
};

// Values can be shared, so a few bytes could unfold into very many. Each byte buys one item, or
// this many bytes of text.
enum { ITEM_COST = 64 };

typedef struct {
    Arena *arena;
    Context *context;
    Bytes bytes;
    uint64_t budget;
} Reader;

// A value or an offset as it is stored: `width` bytes at `position`.
typedef struct {
    uint64_t position;
    size_t width;
} Cell;

static void require_sound(const Reader *reader, bool is_sound) {
    REQUIRE(reader->context, is_sound, "the FlexBuffers data of an operator is corrupt");
}

static void spend(Reader *reader, uint64_t count, uint64_t cost) {
    require_sound(reader, count <= reader->budget / cost);
    reader->budget -= count * cost;
}

static Bytes slice(const Reader *reader, uint64_t position, uint64_t size) {
    return bytes_slice(reader->context, reader->bytes, position, size, "a FlexBuffers value");
}

static uint64_t load(const Reader *reader, Cell cell) {
    require_sound(reader, cell.width == 1 || cell.width == 2 || cell.width == 4 || cell.width == 8);
    return little_endian_at(slice(reader, cell.position, cell.width).data, cell.width);
}

static uint64_t follow(const Reader *reader, Cell cell) {
    uint64_t offset = load(reader, cell);
    require_sound(reader, offset <= cell.position);
    return cell.position - offset;
}

// The cell that is `count` cells after, or before, another.
static Cell beside(Cell cell, int64_t count) {
    return (Cell){cell.position + (uint64_t)count * cell.width, cell.width};
}

static Flex read_number(const Reader *reader, Cell cell, unsigned type) {
    static const Element elements[][4] = {
        [TYPE_INT] = {ELEMENT_INT8, ELEMENT_INT16, ELEMENT_INT32, ELEMENT_INT64},
        [TYPE_UINT] = {ELEMENT_UINT8, ELEMENT_UINT16, ELEMENT_UINT32, ELEMENT_UINT64},
        [TYPE_FLOAT] = {ELEMENT_INT8, ELEMENT_INT16, ELEMENT_FLOAT32, ELEMENT_FLOAT64}};
    uint64_t bits = load(reader, cell);
    if (type == TYPE_BOOL)
        return (Flex){FLEX_BOOL, .integer = bits != 0, .real = bits != 0};
    Element element = elements[type][__builtin_ctzll(cell.width)];
    Flex number = {type == TYPE_FLOAT ? FLEX_REAL : FLEX_INTEGER};
    element_convert(ELEMENT_INT64, &number.integer, element, &bits, 1);
    element_convert(ELEMENT_FLOAT64, &number.real, element, &bits, 1);
    return number;
}

static const char *read_key(Reader *reader, uint64_t position) {
    const uint8_t *key = slice(reader, position, 1).data;
    require_sound(reader, memchr(key, 0, reader->bytes.size - (size_t)position));
    spend(reader, strlen((const char *)key), 1);
    return (const char *)key;
}

static Flex read_value(Reader *reader, Cell cell, unsigned packed_type, int depth);

// With TYPE_NULL for `item_type`, the type of each item follows the items.
static Flex read_vector(Reader *reader, Cell first, uint64_t count, unsigned item_type, int depth) {
    require_sound(reader, depth < FLEX_MAX_DEPTH);
    spend(reader, count, ITEM_COST);
    Flex vector = {FLEX_VECTOR, .is_typed = item_type != TYPE_NULL && item_type != TYPE_KEY};
    uint64_t types = beside(first, (int64_t)count).position;
    for (uint64_t i = 0; i < count; i++) {
        unsigned packed_type = item_type ? item_type << 2 : *slice(reader, types + i, 1).data;
        Flex item = read_value(reader, beside(first, (int64_t)i), packed_type, depth + 1);
        PUSH(reader->arena, vector.members, item);
    }
    return vector;
}

static Flex read_map(Reader *reader, Cell first, int depth) {
    Flex map = read_vector(reader, first, load(reader, beside(first, -1)), TYPE_NULL, depth);
    Cell keys = {follow(reader, beside(first, -3)), (size_t)load(reader, beside(first, -2))};
    for (size_t i = 0; i < map.members.count; i++)
        map.members.items[i].key = read_key(reader, follow(reader, beside(keys, (int64_t)i)));
    map.kind = FLEX_MAP;
    return map;
}

static Flex read_value(Reader *reader, Cell cell, unsigned packed_type, int depth) {
    unsigned type = packed_type >> 2;
    if (type == TYPE_NULL)
        return (Flex){FLEX_NULL};
    if (type <= TYPE_FLOAT || type == TYPE_BOOL)
        return read_number(reader, cell, type);
    Cell first = {follow(reader, cell), (size_t)1 << (packed_type & 3)};
    if (type == TYPE_KEY)
        return (Flex){FLEX_STRING, .bytes = bytes_of_string(read_key(reader, first.position))};
    if (type >= TYPE_INDIRECT_INT && type <= TYPE_INDIRECT_FLOAT)
        return read_number(reader, first, type - TYPE_INDIRECT_INT + TYPE_INT);
    if (type >= TYPE_VECTOR_INT2 && type <= TYPE_VECTOR_FLOAT4)
        return read_vector(reader, first, (type - TYPE_VECTOR_INT2) / 3 + 2,
                           (type - TYPE_VECTOR_INT2) % 3 + TYPE_INT, depth);
    if (type == TYPE_MAP)
        return read_map(reader, first, depth);
    uint64_t count = load(reader, beside(first, -1));
    if (type == TYPE_STRING || type == TYPE_BLOB) {
        spend(reader, count, 1);
        return (Flex){type == TYPE_BLOB ? FLEX_BLOB : FLEX_STRING,
                      .bytes = slice(reader, first.position, count)};
    }
    require_sound(reader, type <= TYPE_VECTOR_STRING || type == TYPE_VECTOR_BOOL);
    // A typed vector doesn't say how wide the lengths of its strings are, so they are read as keys.
    return read_vector(reader, first, count,
                       type == TYPE_VECTOR_STRING ? TYPE_KEY : type - TYPE_VECTOR, depth);
}

Flex flex_decode(Arena *arena, Bytes bytes) {
    Reader reader = {arena, arena_context(arena), bytes, ITEM_COST * (uint64_t)bytes.size};
    require_sound(&reader, bytes.size >= 3);
    size_t width = bytes.data[bytes.size - 1];
    require_sound(&reader, width <= bytes.size - 2);
    return read_value(&reader, (Cell){bytes.size - 2 - width, width}, bytes.data[bytes.size - 2],
                      0);
}

const Flex *flex_find(const Flex *map, const char *key) {
    for (size_t i = 0; map->kind == FLEX_MAP && i < map->members.count; i++)
        if (string_equal(map->members.items[i].key, key))
            return &map->members.items[i];
    return NULL;
}

// Every cell of a document has the same width: four bytes, unless a number needs eight.
typedef struct {
    Text text;
    size_t width;
} Writer;

// A value whose contents are written, but not yet its cell.
typedef struct {
    unsigned type;
    uint64_t bits; // a position, if it is indirect
    bool is_indirect;
} Pending;

static bool needs_eight_bytes(const Flex *value) {
    for (size_t i = 0; i < value->members.count; i++)
        if (needs_eight_bytes(&value->members.items[i]))
            return true;
    if (value->kind == FLEX_REAL && isfinite(value->real))
        return fabs(value->real) > FLT_MAX || (float)value->real != value->real;
    return value->kind == FLEX_INTEGER && value->integer != (int32_t)value->integer;
}

static void put_number(Writer *writer, uint64_t bits) {
    while (writer->text.size % writer->width)
        text_append_bytes(&writer->text, "", 1);
    text_append_bytes(&writer->text, &bits, writer->width);
}

static void put_cell(Writer *writer, Pending value) {
    size_t position = (writer->text.size + writer->width - 1) / writer->width * writer->width;
    put_number(writer, value.is_indirect ? position - value.bits : value.bits);
}

static void put_type(Writer *writer, Pending value) {
    uint8_t packed = (uint8_t)(value.type << 2 | (unsigned)__builtin_ctzll(writer->width));
    text_append_bytes(&writer->text, &packed, 1);
}

static Pending put_bytes(Writer *writer, unsigned type, Bytes bytes) {
    if (type != TYPE_KEY)
        put_number(writer, bytes.size);
    Pending value = {type, writer->text.size, true};
    text_append_bytes(&writer->text, bytes.data, bytes.size);
    text_append_bytes(&writer->text, "", 1);
    return value;
}

static Pending put_cells(Writer *writer, unsigned type, const Pending *items, size_t count) {
    put_number(writer, count);
    Pending vector = {type, writer->text.size, true};
    for (size_t i = 0; i < count; i++)
        put_cell(writer, items[i]);
    for (size_t i = 0; i < count && (type == TYPE_VECTOR || type == TYPE_MAP); i++)
        put_type(writer, items[i]);
    return vector;
}

static Pending put_value(Writer *writer, const Flex *value);

static Pending *put_members(Writer *writer, const Flex *members, size_t count) {
    Pending *items = NEW_ARRAY(writer->text.arena, Pending, count);
    for (size_t i = 0; i < count; i++)
        items[i] = put_value(writer, &members[i]);
    return items;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const Flex *)a)->key, ((const Flex *)b)->key);
}

static Pending put_map(Writer *writer, const Flex *map) {
    size_t count = map->members.count;
    Flex *sorted = COPY_ARRAY(writer->text.arena, Flex, map->members.items, count);
    qsort(sorted, count, sizeof *sorted, compare_keys);
    Pending *values = put_members(writer, sorted, count);
    Pending *keys = NEW_ARRAY(writer->text.arena, Pending, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = put_bytes(writer, TYPE_KEY, bytes_of_string(sorted[i].key));
    put_cell(writer, put_cells(writer, TYPE_VECTOR + TYPE_KEY, keys, count));
    put_number(writer, writer->width);
    return put_cells(writer, TYPE_MAP, values, count);
}

static Pending put_value(Writer *writer, const Flex *value) {
    size_t count = value->members.count;
    switch (value->kind) {
    case FLEX_BOOL:
        return (Pending){TYPE_BOOL, value->integer != 0};
    case FLEX_INTEGER:
        return (Pending){TYPE_INT, (uint64_t)value->integer};
    case FLEX_REAL: {
        Pending real = {TYPE_FLOAT};
        element_convert(writer->width == 4 ? ELEMENT_FLOAT32 : ELEMENT_FLOAT64, &real.bits,
                        ELEMENT_FLOAT64, &value->real, 1);
        return real;
    }
    case FLEX_STRING:
    case FLEX_BLOB:
        return put_bytes(writer, value->kind == FLEX_BLOB ? TYPE_BLOB : TYPE_STRING, value->bytes);
    case FLEX_VECTOR: {
        Pending *items = put_members(writer, value->members.items, count);
        unsigned item_type = count ? items[0].type : TYPE_INT;
        return put_cells(writer, TYPE_VECTOR + (value->is_typed ? item_type : 0), items, count);
    }
    case FLEX_MAP:
        return put_map(writer, value);
    default:
        return (Pending){TYPE_NULL};
    }
}

Bytes flex_encode(Arena *arena, const Flex *root) {
    Writer writer = {{.arena = arena}, needs_eight_bytes(root) ? 8 : 4};
    Pending value = put_value(&writer, root);
    put_cell(&writer, value);
    put_type(&writer, value);
    text_append_bytes(&writer.text, &(uint8_t){(uint8_t)writer.width}, 1);
    return text_bytes(&writer.text);
}
