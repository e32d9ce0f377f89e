#include "import/graphdef/bundle.h"

#include "base/file.h"
#include "base/map.h"
#include "import/graphdef/schema.h"
#include "wire/crc32c.h"
#include "wire/cursor.h"

#include <inttypes.h>
#include <string.h>

#define TABLE_MAGIC UINT64_C(0xDB4775248B80FB57)
// A block is followed by a byte that names its compression, and by the checksum of both.
enum { FOOTER_SIZE = 48, BLOCK_TRAILER_SIZE = 5, LONGEST_KEY = 4096 };

struct Bundle {
    Context *context;
    const char *prefix;
    Bytes index;
    Map entries; // from a key to the Bytes of its BundleEntryProto
    Map shards;  // from a number to the file's Bytes
    int64_t shard_count;
    uint64_t next_block; // where the blocks that were read end
};

static Cursor cursor_on(const Bundle *bundle, Bytes bytes) {
    return (Cursor){bundle->context, bytes, "the checkpoint's index is damaged"};
}

// The entries of the block whose offset and size `handle` holds.
static Bytes block_at(Bundle *bundle, Cursor handle, uint64_t *end) {
    enum { NUMBER_SIZE = 4 };
    Context *context = bundle->context;
    uint64_t offset = cursor_take_varint(&handle), size = cursor_take_varint(&handle);
    Bytes block = bytes_slice(context, bundle->index, offset, size, "a block of the index");
    Bytes trailer = bytes_slice(context, bundle->index, offset + size, BLOCK_TRAILER_SIZE,
                                "a block of the index");
    REQUIRE(context,
            little_endian_at(trailer.data + 1, NUMBER_SIZE) ==
                tensorflow_masked_crc((Bytes){block.data, block.size + 1}),
            "the checkpoint's index is damaged: a block has the wrong checksum");
    REQUIRE(context, trailer.data[0] == 0, "the checkpoint's index is compressed");
    cursor_require(&handle, size >= NUMBER_SIZE && offset >= *end);
    *end = offset + size;
    // The block ends with a list of places where keys are stored whole, and that list's length.
    uint64_t restarts =
        (little_endian_at(block.data + size - NUMBER_SIZE, NUMBER_SIZE) + 1) * NUMBER_SIZE;
    cursor_require(&handle, restarts <= size);
    return (Bytes){block.data, size - restarts};
}

// Each key is stored as the length that it shares with the one before, and the rest.
static void visit_block(Bundle *bundle, Bytes block, void (*visit)(Bundle *, Bytes, Bytes)) {
    Cursor cursor = cursor_on(bundle, block);
    uint8_t key[LONGEST_KEY];
    for (size_t key_size = 0; cursor.rest.size;) {
        uint64_t shared = cursor_take_varint(&cursor), own = cursor_take_varint(&cursor);
        uint64_t value_size = cursor_take_varint(&cursor);
        cursor_require(&cursor, shared <= key_size && own <= sizeof key - shared);
        memcpy(key + shared, cursor_take(&cursor, own).data, own);
        key_size = shared + own;
        visit(bundle, (Bytes){key, key_size}, cursor_take(&cursor, value_size));
    }
}

static void add_entry(Bundle *bundle, Bytes key, Bytes value) {
    *map_slot(&bundle->entries, key) = COPY_ARRAY(bundle->context->arena, Bytes, &value, 1);
}

static void add_block(Bundle *bundle, Bytes last_key, Bytes handle) {
    visit_block(bundle, block_at(bundle, cursor_on(bundle, handle), &bundle->next_block),
                add_entry);
}

Bundle *tensorflow_bundle_open(Context *context, const char *prefix) {
    Arena *arena = context->arena;
    const char *path = string_format(arena, "%s.index", prefix);
    Bundle *bundle = NEW(arena, Bundle);
    *bundle = (Bundle){.context = context,
                       .prefix = prefix,
                       .index = file_map(context, path),
                       .entries = {.arena = arena},
                       .shards = {.arena = arena}};
    Location outer = context->location;
    context->location = (Location){.file = path};

    Bytes index = bundle->index;
    uint64_t magic = 0, start = 0;
    if (index.size >= FOOTER_SIZE)
        memcpy(&magic, index.data + index.size - sizeof magic, sizeof magic);
    REQUIRE(context, magic == TABLE_MAGIC, "this is no checkpoint index, or it is cut short");
    Cursor footer = cursor_on(bundle, (Bytes){index.data + index.size - FOOTER_SIZE, FOOTER_SIZE});
    // The first handle is that of a block which checkpoints leave empty.
    cursor_take_varint(&footer);
    cursor_take_varint(&footer);
    visit_block(bundle, block_at(bundle, footer, &start), add_block);

    const Bytes *first = map_get(&bundle->entries, "");
    REQUIRE(context, first, "the checkpoint's index has no header");
    const BundleHeaderProto *header = proto_decode(arena, SCHEMA(BundleHeaderProto), *first);
    REQUIRE(context, header->endianness == BUNDLE_LITTLE, "the checkpoint is big-endian");
    bundle->shard_count = header->num_shards;
    context->location = outer;
    return bundle;
}

bool tensorflow_bundle_has(const Bundle *bundle, const char *key) {
    return *key && map_get(&bundle->entries, key);
}

static const char *shard_path(const Bundle *bundle, int64_t shard) {
    return string_format(bundle->context->arena, "%s.data-%05" PRId64 "-of-%05" PRId64,
                         bundle->prefix, shard, bundle->shard_count);
}

static Bytes shard_content(Bundle *bundle, int64_t shard, const char *key) {
    Context *context = bundle->context;
    Bytes **known = (Bytes **)map_slot(&bundle->shards, KEY_OF(shard));
    if (!*known) {
        const char *path = shard_path(bundle, shard);
        REQUIRE(context, file_exists(context, path), "the shard %s, which holds '%s', is missing",
                path, key);
        Bytes content = file_map(context, path);
        *known = COPY_ARRAY(context->arena, Bytes, &content, 1);
    }
    return **known;
}

static const BundleEntryProto *entry_of(Bundle *bundle, Bytes encoded_key, const char *key) {
    const Bytes *value = map_find(&bundle->entries, encoded_key);
    REQUIRE(bundle->context, value, "the checkpoint lacks all or part of '%s'", key);
    return proto_decode(bundle->context->arena, SCHEMA(BundleEntryProto), *value);
}

static Tensor stored_tensor(Bundle *bundle, const BundleEntryProto *entry, const char *key) {
    Context *context = bundle->context;
    Bytes shard = shard_content(bundle, entry->shard_id, key);
    uint64_t offset = (uint64_t)entry->offset, size = (uint64_t)entry->size;
    REQUIRE(context, offset <= shard.size && size <= shard.size - offset,
            "the shard %s is cut short: '%s' lies past its end",
            shard_path(bundle, entry->shard_id), key);
    Bytes bytes = {shard.data + offset, size};
    int64_t sizes[MAX_RANK];
    int rank = tensorflow_sizes(context, entry->shape, sizes);
    Tensor tensor =
        tensor_borrow(context, tensorflow_element(context, entry->dtype), rank, sizes, bytes);
    REQUIRE(context, tensorflow_masked_crc(bytes) == entry->crc32c,
            "'%s' has the wrong checksum: the shard %s is damaged, or belongs to another "
            "checkpoint",
            key, shard_path(bundle, entry->shard_id));
    return tensor;
}

// A number from -1 up, in the code that keeps keys sorted: as many one bits as it has bytes, a zero
// bit, and the number, highest byte first.
static void append_ordered(Text *text, int64_t number) {
    int size = 1;
    while (number >= INT64_C(1) << (7 * size - 1))
        size++;
    uint64_t code = number < 0 ? 0x7F : ((UINT64_C(1) << size) - 1) << 7 * size | (uint64_t)number;
    while (size-- > 0)
        text_append_bytes(text, &(uint8_t){(uint8_t)(code >> 8 * size)}, 1);
}

// Narrows `whole` to one piece, and gives the key under which that piece is stored.
static Bytes locate_piece(Context *context, const char *key, const TensorSliceProto *piece,
                          Tensor *whole) {
    REQUIRE(context, piece->extent.count == (size_t)whole->rank,
            "a piece of '%s' has the wrong rank", key);
    Text text = {.arena = context->arena};
    text_append_bytes(&text, "", 1);
    text_append(&text, key);
    text_append_bytes(&text, (uint8_t[]){0, 1, whole->rank > 0, (uint8_t)whole->rank},
                      whole->rank ? 4 : 3);
    for (int axis = 0; axis < whole->rank; axis++) {
        const Extent *extent = &piece->extent.items[axis];
        int64_t length = extent->has.length ? extent->length : whole->sizes[axis];
        REQUIRE(context,
                extent->start >= 0 && length >= 0 && extent->start <= whole->sizes[axis] - length,
                "a piece of '%s' lies outside it", key);
        append_ordered(&text, extent->start);
        append_ordered(&text, extent->has.length ? length : -1);
        *whole = tensor_sliced(whole, axis, extent->start, length, 1);
    }
    return text_bytes(&text);
}

static Tensor joined_tensor(Bundle *bundle, const BundleEntryProto *entry, const char *key) {
    Context *context = bundle->context;
    int64_t sizes[MAX_RANK], stored = 0;
    int rank = tensorflow_sizes(context, entry->shape, sizes);
    Element element = tensorflow_element(context, entry->dtype);
    size_t count = entry->slices.count;
    Tensor *pieces = NEW_ARRAY(context->arena, Tensor, count);
    // Nothing is allocated until the files are known to hold as much.
    Tensor outline = tensor_broadcast(&(Tensor){.element = element, .data = sizes}, rank, sizes);
    for (size_t i = 0; i < count; i++) {
        Tensor place = outline;
        Bytes piece_key = locate_piece(context, key, &entry->slices.items[i], &place);
        pieces[i] = stored_tensor(bundle, entry_of(bundle, piece_key, key), key);
        Type wanted = type_of_tensor(&place), found = type_of_tensor(&pieces[i]);
        REQUIRE(context, type_equal(&wanted, &found), "a piece of '%s' has the wrong shape", key);
        stored = checked_add(context, stored, tensor_count(&pieces[i]));
    }
    REQUIRE(context, stored == tensor_count(&outline), "the checkpoint lacks part of '%s'", key);

    Tensor whole = tensor_allocate(context, element, rank, sizes);
    Tensor covered = tensor_allocate(context, ELEMENT_BOOL, rank, sizes);
    memset(tensor_memory(&covered), 0, tensor_bytes(&covered));
    for (size_t i = 0; i < count; i++) {
        Tensor place = whole, flags = covered;
        locate_piece(context, key, &entry->slices.items[i], &place);
        locate_piece(context, key, &entry->slices.items[i], &flags);
        Tensor ones =
            tensor_broadcast(&(Tensor){.element = ELEMENT_BOOL, .data = "\1"}, rank, flags.sizes);
        tensor_assign(&place, &pieces[i]);
        tensor_assign(&flags, &ones);
    }
    REQUIRE(context, !memchr(covered.data, 0, tensor_bytes(&covered)),
            "the checkpoint lacks part of '%s'", key);
    buffer_discard(covered.buffer);
    return whole;
}

Tensor tensorflow_bundle_tensor(Bundle *bundle, const char *key) {
    const BundleEntryProto *entry = entry_of(bundle, bytes_of_string(key), key);
    return entry->slices.count ? joined_tensor(bundle, entry, key)
                               : stored_tensor(bundle, entry, key);
}
