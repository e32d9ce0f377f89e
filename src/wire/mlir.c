#include "wire/mlir.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "ML\xefR"

enum { DEEPEST_REGION = 100, LONGEST_NAME = 200 };

// The first version of the bytecode that has each feature.
enum {
    SINCE_DIALECT_VERSIONS = 1,
    SINCE_NESTED_SECTIONS = 2,
    SINCE_USE_ORDERS = 3,
    SINCE_OPTIONAL_LOCATIONS = 4,
    SINCE_PROPERTIES = 5,
    NEWEST_VERSION = 6
};

enum {
    SECTION_STRINGS,
    SECTION_DIALECTS,
    SECTION_ENTRIES,
    SECTION_ENTRY_SIZES,
    SECTION_OPERATIONS,
    SECTION_PROPERTIES = 8,
    SECTION_COUNT,
    SECTION_IS_ALIGNED = 0x80
};

// The parts that an operation has.
enum {
    HAS_ATTRIBUTES = 0x01,
    HAS_RESULTS = 0x02,
    HAS_OPERANDS = 0x04,
    HAS_SUCCESSORS = 0x08,
    HAS_REGIONS = 0x10,
    HAS_USE_ORDERS = 0x20,
    HAS_PROPERTIES = 0x40
};

typedef struct {
    const char *dialect, *name;
} OperationName;

typedef struct {
    MlirFile *file;
    Arena *arena;
    const uint8_t *start;
    uint64_t version;
    Strings dialects;
    VECTOR(OperationName) names;
    VECTOR(Bytes) properties;
    size_t value_count;
    int depth;
} Parser;

// The values of a region that is being read. An operand is an index, and each region reserves a run
// of those behind the runs of the regions around it. An isolated region starts again from zero.
typedef struct Frame {
    const struct Frame *outer;
    uint64_t first, reserved;
    MlirValues values;
} Frame;

bool mlir_is_bytecode(Bytes content) {
    return bytes_start_with(content, MAGIC);
}

Cursor mlir_cursor(const MlirFile *file, Bytes bytes) {
    return (Cursor){file->context, bytes, "its MLIR bytecode is cut short or damaged"};
}

// The first byte has a trailing zero bit for each byte that follows.
uint64_t mlir_take_number(Cursor *cursor) {
    uint64_t first = cursor_take_number(cursor, 1);
    if (!first)
        return cursor_take_number(cursor, 8);
    int more = __builtin_ctzll(first);
    uint64_t rest = more ? cursor_take_number(cursor, (size_t)more) : 0;
    return (rest << 8 | first) >> (more + 1);
}

int64_t mlir_take_signed(Cursor *cursor) {
    uint64_t zigzag = mlir_take_number(cursor);
    return (int64_t)(zigzag >> 1 ^ (0 - (zigzag & 1)));
}

size_t mlir_take_count(Cursor *cursor) {
    uint64_t count = mlir_take_number(cursor);
    cursor_require(cursor, count <= cursor->rest.size);
    return (size_t)count;
}

// A number whose lowest bit is a flag, if the version `has_flag` there.
static uint64_t take_flagged(Cursor *cursor, bool has_flag, bool *flag) {
    uint64_t number = mlir_take_number(cursor);
    *flag = has_flag && number & 1;
    return number >> has_flag;
}

static size_t checked_index(const Cursor *cursor, uint64_t index, size_t count) {
    cursor_require(cursor, index < count);
    return (size_t)index;
}

static size_t take_index(Cursor *cursor, size_t count) {
    return checked_index(cursor, mlir_take_number(cursor), count);
}

Bytes mlir_take_string(const MlirFile *file, Cursor *cursor) {
    return file->strings.items[take_index(cursor, file->strings.count)];
}

const MlirEntry *mlir_take_attribute(const MlirFile *file, Cursor *cursor) {
    return &file->attributes.items[take_index(cursor, file->attributes.count)];
}

const MlirEntry *mlir_take_type(const MlirFile *file, Cursor *cursor) {
    return &file->types.items[take_index(cursor, file->types.count)];
}

static Cursor take_section(const Parser *parser, Cursor *cursor, size_t *id) {
    size_t code = (size_t)cursor_take_number(cursor, 1);
    uint64_t size = mlir_take_number(cursor);
    if (code & SECTION_IS_ALIGNED) {
        uint64_t alignment = mlir_take_number(cursor);
        cursor_require(cursor, alignment);
        uint64_t excess = (uint64_t)(cursor->rest.data - parser->start) % alignment;
        cursor_take(cursor, excess ? alignment - excess : 0);
    }
    *id = checked_index(cursor, code & ~(size_t)SECTION_IS_ALIGNED, SECTION_COUNT);
    return mlir_cursor(parser->file, cursor_take(cursor, size));
}

// The lengths come first, in reverse order.
static void parse_strings(const Parser *parser, Cursor cursor) {
    size_t count = mlir_take_count(&cursor);
    uint64_t *sizes = NEW_ARRAY(parser->arena, uint64_t, count);
    for (size_t i = count; i-- > 0;)
        sizes[i] = mlir_take_number(&cursor);
    for (size_t i = 0; i < count; i++) {
        Bytes string = cursor_take(&cursor, sizes[i]);
        cursor_require(&cursor, string.size && !string.data[string.size - 1]);
        PUSH(parser->arena, parser->file->strings, (Bytes){string.data, string.size - 1});
    }
}

static const char *take_name(const Parser *parser, Cursor *cursor, bool has_flag, bool *flag) {
    uint64_t index = take_flagged(cursor, has_flag, flag);
    Bytes name =
        parser->file->strings.items[checked_index(cursor, index, parser->file->strings.count)];
    cursor_require(cursor, name.size <= LONGEST_NAME);
    return (const char *)name.data;
}

static const char *take_dialect(const Parser *parser, Cursor *cursor) {
    return parser->dialects.items[take_index(cursor, parser->dialects.count)];
}

static void parse_dialects(Parser *parser, Cursor cursor) {
    for (size_t left = mlir_take_count(&cursor); left > 0; left--) {
        bool has_version;
        const char *name =
            take_name(parser, &cursor, parser->version >= SINCE_DIALECT_VERSIONS, &has_version);
        PUSH(parser->arena, parser->dialects, name);
        if (has_version)
            take_section(parser, &cursor, &(size_t){0});
    }
    if (parser->version >= SINCE_OPTIONAL_LOCATIONS)
        mlir_take_number(&cursor); // how many names follow
    while (cursor.rest.size) {
        const char *dialect = take_dialect(parser, &cursor);
        for (size_t left = mlir_take_count(&cursor); left > 0; left--) {
            const char *name =
                take_name(parser, &cursor, parser->version >= SINCE_PROPERTIES, &(bool){false});
            PUSH(parser->arena, parser->names, (OperationName){dialect, name});
        }
    }
}

// All attributes and then all types, in runs of one dialect.
static void parse_entries(const Parser *parser, Cursor sizes, Cursor contents) {
    MlirFile *file = parser->file;
    size_t attribute_count = mlir_take_count(&sizes);
    mlir_take_count(&sizes);
    while (sizes.rest.size) {
        const char *dialect = take_dialect(parser, &sizes);
        for (size_t left = mlir_take_count(&sizes); left > 0; left--) {
            bool is_binary;
            Bytes bytes = cursor_take(&contents, take_flagged(&sizes, true, &is_binary));
            MlirEntry entry = {is_binary ? dialect : "", bytes};
            if (file->attributes.count < attribute_count)
                PUSH(parser->arena, file->attributes, entry);
            else
                PUSH(parser->arena, file->types, entry);
        }
    }
}

static void parse_properties(Parser *parser, Cursor cursor) {
    for (size_t left = cursor.rest.size ? mlir_take_count(&cursor) : 0; left > 0; left--) {
        Bytes bytes = cursor_take(&cursor, mlir_take_number(&cursor));
        PUSH(parser->arena, parser->properties, bytes);
    }
}

// The order in which a value's uses are listed has no meaning.
static void skip_use_orders(Cursor *cursor, size_t value_count) {
    for (size_t left = value_count > 1 ? mlir_take_count(cursor) : 1; left > 0; left--) {
        if (value_count > 1)
            mlir_take_number(cursor);
        for (uint64_t uses = take_flagged(cursor, true, &(bool){false}); uses > 0; uses--)
            mlir_take_number(cursor);
    }
}

static void define(Parser *parser, Frame *frame, MlirValues *list, MlirValue value) {
    value.number = parser->value_count++;
    const MlirValue *lasting = COPY_ARRAY(parser->arena, MlirValue, &value, 1);
    PUSH(parser->arena, frame->values, lasting);
    PUSH(parser->arena, *list, lasting);
}

static const MlirValue *take_operand(Cursor *cursor, const Frame *frame) {
    uint64_t index = mlir_take_number(cursor);
    while (index < frame->first)
        frame = frame->outer;
    return frame->values.items[checked_index(cursor, index - frame->first, frame->values.count)];
}

static MlirRegion parse_region(Parser *parser, Cursor *cursor, const Frame *outer);

static void parse_regions(Parser *parser, Cursor *cursor, const Frame *frame,
                          MlirOperation *operation) {
    bool is_isolated;
    uint64_t count = take_flagged(cursor, true, &is_isolated);
    Cursor section;
    if (is_isolated && parser->version >= SINCE_NESTED_SECTIONS) {
        section = take_section(parser, cursor, &(size_t){0});
        cursor = &section;
    }
    REQUIRE(cursor->context, parser->depth++ < DEEPEST_REGION,
            "its regions are nested more than %d deep", DEEPEST_REGION);
    operation->first_inner = parser->value_count;
    for (; count > 0; count--) {
        MlirRegion region = parse_region(parser, cursor, is_isolated ? NULL : frame);
        PUSH(parser->arena, operation->regions, region);
    }
    operation->inner_count = parser->value_count - operation->first_inner;
    parser->depth--;
}

static const MlirOperation *parse_operation(Parser *parser, Cursor *cursor, Frame *frame) {
    MlirFile *file = parser->file;
    OperationName name = parser->names.items[take_index(cursor, parser->names.count)];
    uint64_t parts = cursor_take_number(cursor, 1);
    MlirOperation *operation = NEW(parser->arena, MlirOperation);
    *operation = (MlirOperation){name.dialect, name.name, mlir_take_attribute(file, cursor)};
    if (parts & HAS_ATTRIBUTES)
        operation->attributes = mlir_take_attribute(file, cursor);
    if (parts & HAS_PROPERTIES)
        operation->properties =
            parser->properties.items[take_index(cursor, parser->properties.count)];
    size_t result_count = parts & HAS_RESULTS ? mlir_take_count(cursor) : 0;
    for (size_t i = 0; i < result_count; i++)
        define(parser, frame, &operation->results,
               (MlirValue){.type = mlir_take_type(file, cursor)});
    for (size_t left = parts & HAS_OPERANDS ? mlir_take_count(cursor) : 0; left > 0; left--) {
        const MlirValue *operand = take_operand(cursor, frame);
        PUSH(parser->arena, operation->operands, operand);
    }
    cursor_require(cursor, !(parts & HAS_SUCCESSORS));
    if (parts & HAS_USE_ORDERS)
        skip_use_orders(cursor, result_count);
    if (parts & HAS_REGIONS)
        parse_regions(parser, cursor, frame, operation);
    file->operation_count++;
    return operation;
}

static void parse_arguments(Parser *parser, Cursor *cursor, Frame *frame, MlirValues *arguments) {
    const MlirFile *file = parser->file;
    bool may_omit = parser->version >= SINCE_OPTIONAL_LOCATIONS, has_location;
    for (size_t left = mlir_take_count(cursor); left > 0; left--) {
        uint64_t type = take_flagged(cursor, may_omit, &has_location);
        MlirValue value = {.type =
                               &file->types.items[checked_index(cursor, type, file->types.count)]};
        if (has_location || !may_omit)
            value.location = mlir_take_attribute(file, cursor);
        define(parser, frame, arguments, value);
    }
    if (parser->version >= SINCE_USE_ORDERS && cursor_take_number(cursor, 1))
        skip_use_orders(cursor, arguments->count);
}

static MlirRegion parse_block(Parser *parser, Cursor *cursor, Frame *frame) {
    MlirRegion region = {0};
    bool has_arguments;
    uint64_t count = take_flagged(cursor, true, &has_arguments);
    if (has_arguments)
        parse_arguments(parser, cursor, frame, &region.arguments);
    for (; count > 0; count--) {
        const MlirOperation *operation = parse_operation(parser, cursor, frame);
        PUSH(parser->arena, region.operations, operation);
    }
    return region;
}

static MlirRegion parse_region(Parser *parser, Cursor *cursor, const Frame *outer) {
    uint64_t block_count = mlir_take_number(cursor);
    if (!block_count)
        return (MlirRegion){0};
    REQUIRE(cursor->context, block_count == 1,
            "its MLIR bytecode has a region of several blocks, which nnferry can't read");
    Frame frame = {outer, outer ? outer->first + outer->reserved : 0, mlir_take_count(cursor)};
    return parse_block(parser, cursor, &frame);
}

const MlirFile *mlir_parse(Context *context, Bytes content) {
    MlirFile *file = NEW(context->arena, MlirFile);
    file->context = context;
    REQUIRE(context, mlir_is_bytecode(content), "it holds no MLIR bytecode");
    Cursor cursor = mlir_cursor(file, content);
    cursor_take(&cursor, strlen(MAGIC));
    Parser parser = {file, context->arena, content.data, mlir_take_number(&cursor)};
    if (parser.version > NEWEST_VERSION)
        fail_at_limit(context,
                      "its MLIR bytecode has version %" PRIu64 ", and nnferry reads up to %d",
                      parser.version, NEWEST_VERSION);
    file->producer = (const char *)cursor.rest.data;
    while (cursor_take_number(&cursor, 1))
        continue;

    Cursor sections[SECTION_COUNT];
    for (size_t id = 0; id < SECTION_COUNT; id++)
        sections[id] = mlir_cursor(file, (Bytes){0});
    while (cursor.rest.size) {
        size_t id;
        Cursor section = take_section(&parser, &cursor, &id);
        sections[id] = section;
    }
    parse_strings(&parser, sections[SECTION_STRINGS]);
    parse_dialects(&parser, sections[SECTION_DIALECTS]);
    parse_entries(&parser, sections[SECTION_ENTRY_SIZES], sections[SECTION_ENTRIES]);
    parse_properties(&parser, sections[SECTION_PROPERTIES]);
    file->top = parse_block(&parser, &sections[SECTION_OPERATIONS], &(Frame){0});
    return file;
}
