// Reading zip archives.
//
// The directory is read here, and zlib unpacks. minizip reads directories too, but Debian 12's
// can't read an entry with zip64 sizes, which any model beyond 2 GB may have.
#include "wire/zip.h"

#include "base/mount.h"
#include "base/threads.h"
#include "wire/cursor.h"
#include "wire/deflate.h"

#include <string.h>

enum { ENCRYPTED = 1, ZIP64_FIELD = 1, DEFLATED = 8, UNIX_LINK = 0xA };
// The fixed parts of the records.
enum { LOCAL_SIZE = 30, CENTRAL_SIZE = 46, END_SIZE = 22, END64_SIZE = 56, LOCATOR_SIZE = 20 };

typedef struct {
    Bytes archive; // from where its offsets count
    Cursor records;
} Directory;

static const char corrupt[] = "the zip archive is truncated or corrupt; copy or download it again";

static void require_sound(Context *context, bool is_sound) {
    REQUIRE(context, is_sound, corrupt);
}

// A field in the fixed part of a record.
static uint64_t field(Bytes record, size_t offset, size_t size) {
    return little_endian_at(record.data + offset, size);
}

static Bytes from(Bytes bytes, size_t offset) {
    return (Bytes){bytes.data + offset, bytes.size - offset};
}

// A comment, and perhaps padding, follow the end record.
static size_t find_end(Context *context, Bytes file) {
    for (size_t comment = 0;; comment++) {
        require_sound(context, comment <= UINT16_MAX && END_SIZE + comment <= file.size);
        size_t end = file.size - END_SIZE - comment;
        if (bytes_start_with(from(file, end), "PK\5\6") && field(file, end + 20, 2) <= comment)
            return end;
    }
}

static Directory find_directory(Context *context, Bytes file) {
    size_t end = find_end(context, file);
    bool is_last = end + END_SIZE + field(file, end + 20, 2) == file.size;
    uint64_t size = field(file, end + 12, 4), offset = field(file, end + 16, 4);
    if (end >= END64_SIZE + LOCATOR_SIZE &&
        bytes_start_with(from(file, end - LOCATOR_SIZE), "PK\6\7")) {
        end -= END64_SIZE + LOCATOR_SIZE;
        require_sound(context, bytes_start_with(from(file, end), "PK\6\6"));
        size = field(file, end + 40, 8);
        offset = field(file, end + 48, 8);
    }
    require_sound(context, size <= end && offset <= end - size);
    size_t start = end - (size_t)size;
    // With other bytes on both sides, it is an entry of an archive whose own end is cut off.
    require_sound(context, is_last || start == offset);
    return (Directory){from(file, start - (size_t)offset),
                       {context, {file.data + start, (size_t)size}, corrupt}};
}

static Bytes find_zip64_field(Cursor extras) {
    while (extras.rest.size) {
        uint64_t kind = cursor_take_number(&extras, 2);
        Bytes contents = cursor_take(&extras, cursor_take_number(&extras, 2));
        if (kind == ZIP64_FIELD)
            return contents;
    }
    return extras.rest;
}

// A record's size, packed size and offset. Those that are all ones follow in its zip64 field.
static void read_extents(Context *context, Bytes record, Bytes extras, uint64_t extents[3]) {
    static const size_t offsets[] = {24, 20, 42};
    Cursor longer = {context, .complaint = corrupt};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        extents[i] = field(record, offsets[i], 4);
        if (extents[i] != UINT32_MAX)
            continue;
        if (!longer.rest.data)
            longer.rest = find_zip64_field((Cursor){context, extras, corrupt});
        extents[i] = cursor_take_number(&longer, 8);
    }
}

static Bytes find_data(Context *context, Bytes bytes, uint64_t offset, uint64_t size) {
    Cursor archive = {context, bytes, corrupt};
    cursor_take(&archive, offset);
    Bytes header = cursor_take(&archive, LOCAL_SIZE);
    require_sound(context, bytes_start_with(header, "PK\3\4"));
    cursor_take(&archive, field(header, 26, 2) + field(header, 28, 2)); // its name and extras
    return cursor_take(&archive, size);
}

static ZipEntry take_entry(Context *context, Directory *directory) {
    Bytes record = cursor_take(&directory->records, CENTRAL_SIZE);
    require_sound(context, bytes_start_with(record, "PK\1\2"));
    Bytes name = cursor_take(&directory->records, field(record, 28, 2));
    Bytes extras = cursor_take(&directory->records, field(record, 30, 2));
    cursor_take(&directory->records, field(record, 32, 2)); // a comment
    uint64_t flags = field(record, 8, 2), method = field(record, 10, 2), extents[3];
    read_extents(context, record, extras, extents);

    ZipEntry entry = {string_from_bytes(context->arena, name),
                      extents[0],
                      find_data(context, directory->archive, extents[2], extents[1]),
                      (uint32_t)field(record, 16, 4),
                      method == DEFLATED,
                      field(record, 40, 2) >> 12 == UNIX_LINK};
    REQUIRE(context, !(flags & ENCRYPTED), "'%s' is encrypted in its zip archive", entry.name);
    REQUIRE(context, entry.is_deflated || method == 0,
            "'%s' is packed by zip method %d; pack it again, stored or deflated", entry.name,
            (int)method);
    require_sound(context, entry.is_deflated || entry.packed.size == entry.size);
    return entry;
}

bool zip_detect(Bytes file) {
    return bytes_start_with(file, "PK\3\4") || bytes_start_with(file, "PK\5\6");
}

const Zip *zip_open(Context *context, Bytes file) {
    Zip *zip = NEW(context->arena, Zip);
    *zip = (Zip){context, .by_name = {.arena = context->arena}};
    uint64_t budget = ZIP_FREE_BYTES + ZIP_MAX_RATIO * (uint64_t)file.size;
    for (Directory directory = find_directory(context, file); directory.records.rest.size;) {
        ZipEntry entry = take_entry(context, &directory);
        REQUIRE(context, entry.size <= budget,
                "the zip archive would unpack to over %d times its size; if it is sound, pack it "
                "again without compression",
                ZIP_MAX_RATIO);
        budget -= entry.size;
        PUSH(context->arena, zip->entries, entry);
    }
    FOR_EACH_ITEM (const ZipEntry, entry, zip->entries) {
        REQUIRE(context, !zip_find(zip, entry->name), "the zip archive holds '%s' twice",
                entry->name);
        map_put(&zip->by_name, entry->name, entry);
    }
    return zip;
}

typedef struct {
    Context *context;
    Bytes file;
    const Zip *zip;
} Opening;

static void open_for(void *argument) {
    Opening *opening = argument;
    opening->zip = zip_open(opening->context, opening->file);
}

const Zip *zip_try_open(Context *context, Bytes file) {
    Opening opening = {context, file};
    attempt(context, open_for, &opening);
    return opening.zip;
}

const ZipEntry *zip_find(const Zip *zip, const char *name) {
    return map_get(&zip->by_name, name);
}

Bytes zip_get(const Zip *zip, const char *name) {
    const ZipEntry *entry = zip_find(zip, name);
    REQUIRE(zip->context, entry, "the zip archive has no '%s'", name);
    return zip_contents(zip, entry);
}

enum { PIECE_SIZE = 1 << 20 };

typedef struct {
    Bytes whole;
    uint32_t *checksums; // of each piece
} Pieces;

static size_t size_of_piece(const Pieces *pieces, size_t index) {
    return MINIMUM(pieces->whole.size - index * PIECE_SIZE, (size_t)PIECE_SIZE);
}

static void sum_pieces(void *argument, size_t begin, size_t end, int worker) {
    const Pieces *pieces = argument;
    for (size_t i = begin; i < end; i++)
        pieces->checksums[i] =
            crc32_extend(0, (Bytes){pieces->whole.data + i * PIECE_SIZE, size_of_piece(pieces, i)});
}

static uint32_t checksum_of(Context *context, Bytes bytes) {
    size_t count = (bytes.size + PIECE_SIZE - 1) / PIECE_SIZE;
    Pieces pieces = {bytes, NEW_ARRAY(context->arena, uint32_t, count)};
    parallel_for(context, count, sum_pieces, &pieces);
    uint32_t checksum = 0;
    for (size_t i = 0; i < count; i++)
        checksum = crc32_join(checksum, pieces.checksums[i], size_of_piece(&pieces, i));
    return checksum;
}

Bytes zip_contents(const Zip *zip, const ZipEntry *entry) {
    Context *context = zip->context;
    Bytes contents = entry->packed;
    if (entry->is_deflated) {
        Buffer *buffer = buffer_create(context, (size_t)MINIMUM(entry->size, SIZE_MAX));
        contents = deflate_unpack(context, DEFLATE_BARE, entry->packed, buffer->data, buffer->size);
    }
    bool is_sound = contents.data && contents.size == entry->size;
    // PyTorch can be told to compute no checksums, and then stores zeros.
    bool is_checked = entry->is_deflated || (entry->checksum && !context->skips_checksums);
    REQUIRE(context, is_sound && (!is_checked || checksum_of(context, contents) == entry->checksum),
            "'%s' is corrupt in its zip archive; copy or download that again", entry->name);
    return contents;
}

static Bytes unpack_mounted(const void *archive, const void *member) {
    const Zip *zip = archive;
    const ZipEntry *entry = member;
    REQUIRE(zip->context, !entry->is_link,
            "'%s' is only a link in its zip archive; pack the files themselves", entry->name);
    return zip_contents(zip, entry);
}

void zip_mount(const Zip *zip, const char *path) {
    Context *context = zip->context;
    FOR_EACH_ITEM (const ZipEntry, entry, zip->entries) {
        char *name = (char *)string_copy(context->arena, entry->name);
        for (char *slash = name; (slash = strchr(slash, '\\'));) // as PowerShell writes them
            *slash = '/';
        if (*name && !string_ends_with(name, "/"))
            mount_add(context, path, name,
                      (Mounted){.unpack = unpack_mounted, .archive = zip, .entry = entry});
    }
}
