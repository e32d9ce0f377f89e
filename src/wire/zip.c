// minizip reads the directory and finds each entry's data; zlib unpacks it.
#include "wire/zip.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unzip.h>

enum { ENCRYPTED = 1, END_RECORD_SIZE = 22, LONGEST_NAME = UINT16_MAX };

// The file that minizip believes it reads.
typedef struct {
    Bytes bytes;
    uint64_t position;
} Stream;

static voidpf open_stream(voidpf stream, const void *name, int mode) {
    (void)name, (void)mode;
    return stream;
}

static uLong read_stream(voidpf opaque, voidpf handle, void *target, uLong size) {
    (void)handle;
    Stream *stream = opaque;
    size = MINIMUM(size, stream->bytes.size - stream->position);
    memcpy(target, stream->bytes.data + stream->position, size);
    stream->position += size;
    return size;
}

static ZPOS64_T tell_stream(voidpf opaque, voidpf handle) {
    (void)handle;
    return ((const Stream *)opaque)->position;
}

static long seek_stream(voidpf opaque, voidpf handle, ZPOS64_T offset, int origin) {
    (void)handle;
    Stream *stream = opaque;
    uint64_t base = origin == ZLIB_FILEFUNC_SEEK_SET   ? 0
                    : origin == ZLIB_FILEFUNC_SEEK_CUR ? stream->position
                                                       : stream->bytes.size;
    if (offset > stream->bytes.size - base)
        return -1;
    stream->position = base + offset;
    return 0;
}

static int succeed(voidpf opaque, voidpf handle) {
    (void)opaque, (void)handle;
    return 0;
}

static void close_archive(void *archive) {
    unzClose(archive);
}

static void require_sound(Context *context, bool is_sound) {
    REQUIRE(context, is_sound,
            "the zip archive is truncated or corrupt; copy or download it again");
}

static ZipEntry current_entry(Context *context, unzFile archive, Bytes file, char *name) {
    unz_file_info64 info;
    require_sound(context, unzGetCurrentFileInfo64(archive, &info, name, LONGEST_NAME + 1, NULL, 0,
                                                   NULL, 0) == UNZ_OK);
    ZipEntry entry = {string_copy(context->arena, name), info.uncompressed_size,
                      .checksum = (uint32_t)info.crc,
                      .is_deflated = info.compression_method == Z_DEFLATED};
    REQUIRE(context, !(info.flag & ENCRYPTED), "'%s' is encrypted in its zip archive", entry.name);
    REQUIRE(context, entry.is_deflated || info.compression_method == 0,
            "'%s' is packed by zip method %lu; pack it again, stored or deflated", entry.name,
            info.compression_method);
    require_sound(context, entry.is_deflated || info.compressed_size == entry.size);
    require_sound(context, unzOpenCurrentFile2(archive, NULL, NULL, true) == UNZ_OK);
    entry.packed = bytes_slice(context, file, unzGetCurrentFileZStreamPos64(archive),
                               info.compressed_size, "a zip entry");
    unzCloseCurrentFile(archive);
    return entry;
}

bool zip_detect(Bytes file) {
    return bytes_start_with(file, "PK\3\4") || bytes_start_with(file, "PK\5\6");
}

static void list_entries(Zip *zip, Bytes file) {
    Context *context = zip->context;
    // The stream outlives this frame if a failure leaves the archive for the context to close.
    Stream *stream = COPY_ARRAY(context->arena, Stream, &(Stream){file}, 1);
    zlib_filefunc64_def functions = {open_stream, read_stream, NULL,    tell_stream,
                                     seek_stream, succeed,     succeed, stream};
    unzFile archive = unzOpen2_64("", &functions);
    require_sound(context, archive);
    Resource *handle = context_defer(context, close_archive, archive);
    char *name = NEW_ARRAY(context->arena, char, LONGEST_NAME + 1);
    uint64_t budget = ZIP_FREE_BYTES + ZIP_MAX_RATIO * (uint64_t)file.size;
    for (int status = unzGoToFirstFile(archive); status != UNZ_END_OF_LIST_OF_FILE;
         status = unzGoToNextFile(archive)) {
        require_sound(context, status == UNZ_OK);
        ZipEntry entry = current_entry(context, archive, file, name);
        REQUIRE(context, entry.size <= budget,
                "the zip archive would unpack to over %d times its size; if it is sound, pack it "
                "again without compression",
                ZIP_MAX_RATIO);
        budget -= entry.size;
        PUSH(context->arena, zip->entries, entry);
    }
    resource_release(handle);
}

const Zip *zip_open(Context *context, Bytes file) {
    Zip *zip = NEW(context->arena, Zip);
    *zip = (Zip){context, .by_name = {.arena = context->arena}};
    require_sound(context, file.size >= END_RECORD_SIZE);
    if (file.size == END_RECORD_SIZE && bytes_start_with(file, "PK\5\6"))
        return zip; // minizip refuses an empty archive
    list_entries(zip, file);
    for (size_t i = 0; i < zip->entries.count; i++) {
        const ZipEntry *entry = &zip->entries.items[i];
        REQUIRE(context, !zip_find(zip, entry->name), "the zip archive holds '%s' twice",
                entry->name);
        map_put(&zip->by_name, entry->name, entry);
    }
    return zip;
}

const ZipEntry *zip_find(const Zip *zip, const char *name) {
    return map_get(&zip->by_name, name);
}

Bytes zip_get(const Zip *zip, const char *name) {
    const ZipEntry *entry = zip_find(zip, name);
    REQUIRE(zip->context, entry, "the zip archive has no '%s'", name);
    return zip_contents(zip, entry);
}

// Whether `packed` unpacks to exactly `size` bytes.
static bool unpack(Context *context, Bytes packed, uint8_t *target, size_t size) {
    z_stream stream = {.next_in = (Bytef *)packed.data, .next_out = target};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        fail_fatally(context, "out of memory");
    int status = Z_OK;
    while (status == Z_OK) {
        stream.avail_in = (uInt)MINIMUM(packed.size - stream.total_in, UINT_MAX);
        stream.avail_out = (uInt)MINIMUM(size - stream.total_out, UINT_MAX);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    if (status == Z_MEM_ERROR)
        fail_fatally(context, "out of memory");
    return status == Z_STREAM_END && stream.total_out == size;
}

Bytes zip_contents(const Zip *zip, const ZipEntry *entry) {
    if (!entry->is_deflated)
        return entry->packed;
    Buffer *buffer = buffer_create(zip->context, (size_t)entry->size);
    REQUIRE(zip->context,
            unpack(zip->context, entry->packed, buffer->data, buffer->size) &&
                crc32_z(0, buffer->data, buffer->size) == entry->checksum,
            "'%s' is corrupt in its zip archive; copy or download that again", entry->name);
    return (Bytes){buffer->data, buffer->size};
}
