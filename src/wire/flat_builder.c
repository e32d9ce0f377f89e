// Laying out a FlatBuffer while its weights stay where they are.
//
// Offsets only point forward. So positions count from a point in the middle of the file: objects in
// memory grow from it towards the front, with negative positions, and blobs grow towards the back.
// No offset needs the final size, and nothing has to be moved.
#include "wire/flat_builder.h"

#include "base/map.h"

#include <assert.h>
#include <string.h>

enum { HEADER_SIZE = 8, OFFSET_SIZE = 4 };
enum { SLOT_EMPTY, SLOT_SCALAR, SLOT_OBJECT, SLOT_FILE_OFFSET };

typedef struct {
    Tensor tensor;
    size_t alignment;
    bool is_vector;
    uint64_t position; // of the data
} Blob;

struct FlatBuilder {
    Arena *arena;
    uint8_t *middle; // the end of the memory
    size_t capacity, front_size;
    uint64_t back_size;
    Map vtables; // to a FlatObject
    VECTOR(Blob) blobs;
    VECTOR(int64_t) file_offsets; // the positions of fields that still count from the middle
};

static uint64_t round_up(uint64_t size, uint64_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}

FlatBuilder *flat_builder_create(Arena *arena) {
    enum { FIRST_CAPACITY = 16 << 10 };
    FlatBuilder *builder = NEW(arena, FlatBuilder);
    *builder = (FlatBuilder){.arena = arena,
                             .middle = NEW_ARRAY(arena, uint8_t, FIRST_CAPACITY) + FIRST_CAPACITY,
                             .capacity = FIRST_CAPACITY,
                             .back_size = OFFSET_SIZE, // position zero means none
                             .vtables = {.arena = arena}};
    return builder;
}

static void require_reach(const FlatBuilder *builder, uint64_t distance) {
    REQUIRE(arena_context(builder->arena), distance <= FLAT_MAX_SIZE,
            "the result is larger than the 2 GB that FlatBuffers can address");
}

// Claims zeroed bytes at the front and returns their position.
static int64_t claim(FlatBuilder *builder, size_t size, size_t alignment) {
    size_t needed = (size_t)round_up(builder->front_size + size, alignment);
    require_reach(builder, needed);
    if (needed > builder->capacity) {
        size_t capacity = MAXIMUM(2 * builder->capacity, needed);
        uint8_t *middle = NEW_ARRAY(builder->arena, uint8_t, capacity) + capacity;
        memcpy(middle - builder->front_size, builder->middle - builder->front_size,
               builder->front_size);
        builder->middle = middle;
        builder->capacity = capacity;
    }
    builder->front_size = needed;
    return -(int64_t)needed;
}

static void store(FlatBuilder *builder, int64_t position, uint64_t bits, size_t size) {
    memcpy(builder->middle + position, &bits, size);
}

static void store_offset(FlatBuilder *builder, int64_t position, int64_t target) {
    require_reach(builder, (uint64_t)(target - position));
    store(builder, position, (uint64_t)(target - position), OFFSET_SIZE);
}

static void set_slot(FlatFields *fields, int slot, uint8_t kind, size_t size, uint64_t bits) {
    assert(slot >= 0 && slot < FLAT_MAX_SLOTS);
    fields->slots[slot].kind = kind;
    fields->slots[slot].size = (uint8_t)size;
    fields->slots[slot].bits = bits;
}

void flat_set_integer(FlatFields *fields, int slot, Element element, int64_t value,
                      int64_t otherwise) {
    set_slot(fields, slot, value == otherwise ? SLOT_EMPTY : SLOT_SCALAR, element_size(element),
             (uint64_t)value);
}

void flat_set_real(FlatFields *fields, int slot, Element element, double value, double otherwise) {
    uint64_t bits = 0;
    element_convert(element, &bits, ELEMENT_FLOAT64, &value, 1);
    set_slot(fields, slot, value == otherwise ? SLOT_EMPTY : SLOT_SCALAR, element_size(element),
             bits);
}

void flat_set_object(FlatFields *fields, int slot, FlatObject object) {
    set_slot(fields, slot, object.position ? SLOT_OBJECT : SLOT_EMPTY, OFFSET_SIZE,
             (uint64_t)object.position);
}

void flat_set_file_offset(FlatFields *fields, int slot, FlatObject appended) {
    set_slot(fields, slot, SLOT_FILE_OFFSET, sizeof(uint64_t), (uint64_t)appended.position);
}

typedef struct {
    uint16_t size, table_size, offsets[FLAT_MAX_SLOTS];
} Vtable;

// Places the widest fields first, so that each is aligned if the first one is.
static Vtable plan_table(const FlatFields *fields, size_t *alignment) {
    Vtable vtable = {offsetof(Vtable, offsets), OFFSET_SIZE};
    for (uint8_t size = 8; size; size /= 2) {
        for (size_t slot = 0; slot < FLAT_MAX_SLOTS; slot++) {
            if (fields->slots[slot].kind == SLOT_EMPTY || fields->slots[slot].size != size)
                continue;
            vtable.offsets[slot] = vtable.table_size;
            vtable.table_size += size;
            vtable.size = (uint16_t)MAXIMUM(vtable.size, offsetof(Vtable, offsets) + 2 * slot + 2);
            *alignment = MAXIMUM(*alignment, size);
        }
    }
    return vtable;
}

static int64_t share_vtable(FlatBuilder *builder, const Vtable *vtable) {
    void **slot = map_slot(&builder->vtables, (Bytes){(const uint8_t *)vtable, vtable->size});
    if (!*slot) {
        FlatObject made = {claim(builder, vtable->size, 2)};
        memcpy(builder->middle + made.position, vtable, vtable->size);
        *slot = COPY_ARRAY(builder->arena, FlatObject, &made, 1);
    }
    return ((const FlatObject *)*slot)->position;
}

// Claims aligned contents with a word before them, as both tables and vectors have.
static int64_t claim_object(FlatBuilder *builder, size_t size, size_t alignment) {
    claim(builder, size, MAXIMUM(alignment, OFFSET_SIZE));
    return claim(builder, OFFSET_SIZE, OFFSET_SIZE);
}

FlatObject flat_make_table(FlatBuilder *builder, const FlatFields *fields) {
    size_t alignment = OFFSET_SIZE;
    Vtable vtable = plan_table(fields, &alignment);
    int64_t table = claim_object(builder, (size_t)vtable.table_size - OFFSET_SIZE, alignment);
    store(builder, table, (uint64_t)(table - share_vtable(builder, &vtable)), OFFSET_SIZE);
    for (size_t slot = 0; slot < FLAT_MAX_SLOTS; slot++) {
        int64_t position = table + vtable.offsets[slot];
        uint8_t kind = fields->slots[slot].kind;
        if (kind == SLOT_OBJECT)
            store_offset(builder, position, (int64_t)fields->slots[slot].bits);
        else if (kind != SLOT_EMPTY)
            store(builder, position, fields->slots[slot].bits, fields->slots[slot].size);
        if (kind == SLOT_FILE_OFFSET)
            PUSH(builder->arena, builder->file_offsets, position);
    }
    return (FlatObject){table};
}

FlatObject flat_make_string(FlatBuilder *builder, const char *string) {
    size_t length = strlen(string);
    int64_t position = claim_object(builder, length + 1, 1);
    store(builder, position, length, OFFSET_SIZE);
    memcpy(builder->middle + position + OFFSET_SIZE, string, length + 1);
    return (FlatObject){position};
}

FlatObject flat_make_vector(FlatBuilder *builder, const FlatObject *objects, size_t count) {
    int64_t position = claim_object(builder, count * OFFSET_SIZE, OFFSET_SIZE);
    store(builder, position, count, OFFSET_SIZE);
    for (size_t i = 0; i < count; i++)
        store_offset(builder, position + (int64_t)(i + 1) * OFFSET_SIZE, objects[i].position);
    return (FlatObject){position};
}

FlatObject flat_make_numbers(FlatBuilder *builder, Element element, Element given,
                             const void *numbers, size_t count) {
    int64_t position = claim_object(builder, count * element_size(element), element_size(element));
    store(builder, position, count, OFFSET_SIZE);
    if (count)
        element_convert(element, builder->middle + position + OFFSET_SIZE, given, numbers, count);
    return (FlatObject){position};
}

static FlatObject add_blob(FlatBuilder *builder, Blob blob) {
    assert(blob.alignment && FLAT_MAX_ALIGNMENT % blob.alignment == 0);
    uint64_t prefix = blob.is_vector ? OFFSET_SIZE : 0;
    blob.position = round_up(builder->back_size + prefix, MAXIMUM(blob.alignment, OFFSET_SIZE));
    builder->back_size = blob.position + tensor_bytes(&blob.tensor);
    if (blob.is_vector)
        require_reach(builder, builder->back_size);
    PUSH(builder->arena, builder->blobs, blob);
    return (FlatObject){(int64_t)(blob.position - prefix)};
}

FlatObject flat_make_blob(FlatBuilder *builder, const Tensor *tensor, size_t alignment) {
    return add_blob(builder, (Blob){*tensor, alignment, true});
}

FlatObject flat_append(FlatBuilder *builder, const Tensor *tensor, size_t alignment) {
    return add_blob(builder, (Blob){*tensor, alignment, false});
}

static uint64_t middle_offset(const FlatBuilder *builder) {
    return round_up(HEADER_SIZE + builder->front_size, FLAT_MAX_ALIGNMENT);
}

uint64_t flat_size(const FlatBuilder *builder) {
    return middle_offset(builder) + builder->back_size;
}

// No gap is longer than the largest alignment and two words.
static void pad_to(Output *output, uint64_t offset) {
    static const uint8_t zeroes[FLAT_MAX_ALIGNMENT + 2 * OFFSET_SIZE];
    output_write(output, zeroes, (size_t)(offset - output_size(output)));
}

static void write_blob(const FlatBuilder *builder, const Blob *blob, Output *output) {
    uint64_t offset = middle_offset(builder) + blob->position, size = tensor_bytes(&blob->tensor);
    if (blob->is_vector) {
        require_reach(builder, offset + size);
        pad_to(output, offset - OFFSET_SIZE);
        output_write(output, &size, OFFSET_SIZE);
    }
    pad_to(output, offset);
    tensor_write(&blob->tensor, output);
}

void flat_write(FlatBuilder *builder, FlatObject root, const char *identifier, Output *output) {
    assert(output_size(output) == 0);
    uint64_t middle = middle_offset(builder), root_offset = middle + (uint64_t)root.position;
    for (; builder->file_offsets.count; builder->file_offsets.count--) {
        int64_t position = builder->file_offsets.items[builder->file_offsets.count - 1];
        uint64_t offset;
        memcpy(&offset, builder->middle + position, sizeof offset);
        store(builder, position, middle + offset, sizeof offset);
    }
    output_expect(output, flat_size(builder));
    output_write(output, &root_offset, OFFSET_SIZE);
    output_write(output, identifier, HEADER_SIZE - OFFSET_SIZE);
    pad_to(output, middle - builder->front_size);
    output_write(output, builder->middle - builder->front_size, builder->front_size);
    for (size_t i = 0; i < builder->blobs.count; i++)
        write_blob(builder, &builder->blobs.items[i], output);
    pad_to(output, flat_size(builder));
}

Bytes flat_finish(const FlatBuilder *builder, FlatObject root, const char *identifier) {
    uint8_t *file = NEW_ARRAY(builder->arena, uint8_t, flat_size(builder));
    uint64_t middle = middle_offset(builder), root_offset = middle + (uint64_t)root.position;
    memcpy(file, &root_offset, OFFSET_SIZE);
    memcpy(file + OFFSET_SIZE, identifier, HEADER_SIZE - OFFSET_SIZE);
    memcpy(file + middle - builder->front_size, builder->middle - builder->front_size,
           builder->front_size);
    FOR_EACH_ITEM (const Blob, blob, builder->blobs) {
        uint64_t size = tensor_bytes(&blob->tensor);
        memcpy(file + middle + blob->position - OFFSET_SIZE, &size, OFFSET_SIZE);
        tensor_copy_to(&blob->tensor, file + middle + blob->position);
    }
    return (Bytes){file, flat_size(builder)};
}
