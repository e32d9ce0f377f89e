#include "wire/hdf5/file.h"

#include "base/text.h"
#include "wire/zip.h"

#include <string.h>

enum { SMALLEST_USER_BLOCK = 512, FREE_STRUCTURE = 16 << 20, STRUCTURE_RATIO = 8 };
// The flags of the superblock that stay set until a writer closes the file.
enum { HAS_WRITER = 1 | 4 };

static const char file_signature[] = "\x89HDF\r\n\x1a\n";

void hdf5_require(const Hdf5File *file, bool condition) {
    REQUIRE(file->context, condition, "%s", file->complaint);
}

void hdf5_refuse(const Hdf5File *file, const char *feature) {
    fail(file->context, "the HDF5 data uses %s, which is not supported", feature);
}

unsigned hdf5_take_version(const Hdf5File *file, Cursor *cursor, const char *structure,
                           unsigned oldest, unsigned newest) {
    unsigned version = (unsigned)cursor_take_number(cursor, 1);
    REQUIRE(file->context, version >= oldest && version <= newest,
            "%s, or else too new: version %u of the %s is not known", file->complaint, version,
            structure);
    return version;
}

void hdf5_spend(Hdf5File *file, uint64_t size) {
    REQUIRE(file->context, size <= file->structure_left,
            "%s: its parts refer to each other over and over", file->complaint);
    file->structure_left -= size;
}

bool hdf5_may_unpack(Hdf5File *file, uint64_t size) {
    if (size > file->unpacked_left)
        return false;
    file->unpacked_left -= size;
    return true;
}

Cursor hdf5_cursor(const Hdf5File *file, Bytes bytes) {
    return (Cursor){file->context, bytes, file->complaint};
}

Bytes hdf5_bytes_at(const Hdf5File *file, uint64_t address, uint64_t size) {
    Cursor cursor = hdf5_cursor(file, file->image);
    cursor_take(&cursor, address);
    return cursor_take(&cursor, size);
}

// A field may have 16 bytes or more, of which only the first eight can matter.
static uint64_t take_field(Cursor *cursor, size_t size) {
    size_t used = MINIMUM(size, sizeof(uint64_t));
    uint64_t number = little_endian_at(cursor_take(cursor, size).data, used);
    return number == UINT64_MAX >> (64 - 8 * used) ? HDF5_UNDEFINED : number;
}

uint64_t hdf5_take_address(const Hdf5File *file, Cursor *cursor) {
    return take_field(cursor, file->address_size);
}

uint64_t hdf5_take_length(const Hdf5File *file, Cursor *cursor) {
    return take_field(cursor, file->length_size);
}

static uint32_t rotated(uint32_t word, unsigned count) {
    return word << count | word >> (32 - count);
}

// Bob Jenkins's lookup3 hash, with a seed of zero.
static uint32_t checksum_of(Bytes bytes) {
    static const unsigned mixing[] = {4, 6, 8, 16, 19, 4}, ending[] = {14, 11, 25, 16, 4, 14, 24};
    uint32_t start = 0xDEADBEEF + (uint32_t)bytes.size, state[3] = {start, start, start};
    for (size_t at = 0; at < bytes.size; at += sizeof state) {
        uint32_t words[3] = {0};
        memcpy(words, bytes.data + at, MINIMUM(sizeof words, bytes.size - at));
        for (size_t i = 0; i < 3; i++)
            state[i] += words[i];
        for (size_t i = 0; bytes.size - at > sizeof state && i < COUNT_OF(mixing); i++) {
            uint32_t *other = &state[(i + 2) % 3];
            state[i % 3] = (state[i % 3] - *other) ^ rotated(*other, mixing[i]);
            *other += state[(i + 1) % 3];
        }
    }
    for (size_t i = 0; bytes.size && i < COUNT_OF(ending); i++) {
        uint32_t other = state[(i + 1) % 3];
        state[(i + 2) % 3] = (state[(i + 2) % 3] ^ other) - rotated(other, ending[i]);
    }
    return state[2];
}

void hdf5_verify(const Hdf5File *file, Bytes bytes, uint64_t checksum) {
    REQUIRE(file->context, file->context->skips_checksums || checksum_of(bytes) == checksum,
            "%s: a checksum is wrong", file->complaint);
}

Cursor hdf5_begin_block(const Hdf5File *file, uint64_t address, const char *signature) {
    Cursor cursor = hdf5_cursor(file, file->image);
    cursor_take(&cursor, address);
    cursor_require(&cursor, bytes_are(cursor_take(&cursor, strlen(signature)), signature));
    return cursor;
}

static Bytes taken_since(const Hdf5File *file, uint64_t address, const Cursor *cursor) {
    const uint8_t *start = file->image.data + address;
    return (Bytes){start, (size_t)(cursor->rest.data - start)};
}

void hdf5_end_block(Hdf5File *file, uint64_t address, const Cursor *cursor) {
    hdf5_spend(file, taken_since(file, address, cursor).size);
}

void hdf5_end_checked_block(Hdf5File *file, uint64_t address, Cursor *cursor) {
    Bytes block = taken_since(file, address, cursor);
    hdf5_spend(file, block.size);
    hdf5_verify(file, block, cursor_take_number(cursor, 4));
}

Bytes hdf5_without_user_block(Bytes image) {
    for (uint64_t at = 0; at < image.size; at = at ? 2 * at : SMALLEST_USER_BLOCK) {
        Bytes rest = {image.data + at, image.size - (size_t)at};
        if (bytes_start_with(rest, file_signature))
            return rest;
    }
    return (Bytes){0};
}

static size_t take_field_size(Cursor *cursor) {
    size_t size = (size_t)cursor_take_number(cursor, 1);
    cursor_require(cursor, size >= 2 && size <= 32 && !(size & (size - 1)));
    return size;
}

static void read_superblock(Hdf5File *file) {
    Cursor cursor = hdf5_begin_block(file, 0, file_signature);
    unsigned version = hdf5_take_version(file, &cursor, "superblock", 0, 3);
    cursor_take(&cursor, version < 2 ? 4 : 0); // the versions of other structures
    file->address_size = take_field_size(&cursor);
    file->length_size = take_field_size(&cursor);
    uint64_t flags = cursor_take_number(&cursor, 1);
    cursor_take(&cursor, version < 2 ? 8 + 4 * version : 0); // mostly the sizes of B-tree nodes
    uint64_t base = hdf5_take_address(file, &cursor);
    uint64_t extension = hdf5_take_address(file, &cursor);
    uint64_t end = hdf5_take_address(file, &cursor);
    file->extension = version < 2 ? HDF5_UNDEFINED : extension;
    if (version < 2) {
        if (hdf5_take_address(file, &cursor) != HDF5_UNDEFINED)
            hdf5_refuse(file, "a driver that spreads it over several files");
        hdf5_take_length(file, &cursor); // where the root's name would be
    }
    file->root = hdf5_take_address(file, &cursor);
    if (version >= 2)
        hdf5_end_checked_block(file, 0, &cursor);
    REQUIRE(file->context, version < 3 || !(flags & HAS_WRITER),
            "the HDF5 file is still being written, or its writer was stopped. If it is whole, "
            "`h5clear -s` removes that mark");
    // A user block may have been added or removed since `base` was written.
    hdf5_require(file, base <= end && end - base <= file->image.size);
    file->image.size = (size_t)(end - base);
}

Hdf5File hdf5_open(Context *context, Bytes image) {
    Arena *scratch = arena_create(context);
    Hdf5File file = {.context = context,
                     .scratch = scratch,
                     .image = hdf5_without_user_block(image),
                     .complaint = "the HDF5 data is damaged or cut short",
                     .structure_left = FREE_STRUCTURE + STRUCTURE_RATIO * (uint64_t)image.size,
                     .unpacked_left = ZIP_FREE_BYTES + ZIP_MAX_RATIO * (uint64_t)image.size,
                     .collections = {.arena = scratch}};
    REQUIRE(context, file.image.size, "the weights are not an HDF5 file");
    read_superblock(&file);
    return file;
}
