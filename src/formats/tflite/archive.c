// The zip of labels and vocabularies that TFLite's metadata tools append to a model.
//
// Its directory counts from the start of the whole file, so moving it means changing those offsets.
#include "formats/tflite/model.h"
#include "wire/cursor.h"
#include "wire/zip.h"

#include <string.h>

enum {
    END_SIZE = 22,
    END_ENTRY_COUNT = 10,
    END_DIRECTORY_SIZE = 12,
    END_DIRECTORY_OFFSET = 16,
    END_COMMENT_SIZE = 20,
    ENTRY_SIZE = 46,
    ENTRY_NAME_SIZE = 28,
    ENTRY_EXTRA_SIZE = 30,
    ENTRY_COMMENT_SIZE = 32,
    ENTRY_OFFSET = 42,
};

// Where the records lie that hold offsets.
typedef struct {
    size_t end;
    VECTOR(size_t) entries;
} Directory;

static bool find_end(Bytes file, size_t *end) {
    for (size_t comment = 0; comment <= UINT16_MAX && comment + END_SIZE <= file.size; comment++) {
        *end = file.size - END_SIZE - comment;
        if (file.data[*end] == 'P' && !memcmp(file.data + *end, "PK\5\6", 4) &&
            little_endian_at(file.data + *end + END_COMMENT_SIZE, 2) == comment)
            return true;
    }
    return false;
}

// False if `file` doesn't end in a well-formed directory with entries.
static bool find_directory(Arena *arena, Bytes file, Directory *directory) {
    if (!find_end(file, &directory->end))
        return false;
    const uint8_t *end = file.data + directory->end;
    size_t size = little_endian_at(end + END_DIRECTORY_SIZE, 4),
           count = little_endian_at(end + END_ENTRY_COUNT, 2);
    if (size > directory->end)
        return false;
    for (size_t position = directory->end - size; directory->entries.count < count;) {
        if (position + ENTRY_SIZE > directory->end ||
            memcmp(file.data + position, "PK\1\2", 4) != 0)
            return false;
        const uint8_t *entry = file.data + position;
        PUSH(arena, directory->entries, position);
        position += ENTRY_SIZE + little_endian_at(entry + ENTRY_NAME_SIZE, 2) +
                    little_endian_at(entry + ENTRY_EXTRA_SIZE, 2) +
                    little_endian_at(entry + ENTRY_COMMENT_SIZE, 2);
    }
    return count > 0;
}

static void move_offset(Context *context, uint8_t *place, int64_t distance) {
    int64_t offset = (int64_t)little_endian_at(place, 4) + distance;
    REQUIRE(context, offset >= 0 && offset < UINT32_MAX,
            "the zip that is appended to the model is corrupt, or would lie past 4 GB");
    memcpy(place, &(uint32_t){(uint32_t)offset}, 4);
}

// A copy of `archive` with `distance` added to every offset.
static Bytes moved(Context *context, Bytes archive, int64_t distance) {
    Directory directory = {0};
    REQUIRE(context, find_directory(context->arena, archive, &directory),
            "the zip that is appended to the model is corrupt");
    uint8_t *copy = COPY_ARRAY(context->arena, uint8_t, archive.data, archive.size);
    for (size_t i = 0; i < directory.entries.count; i++)
        move_offset(context, copy + directory.entries.items[i] + ENTRY_OFFSET, distance);
    move_offset(context, copy + directory.end + END_DIRECTORY_OFFSET, distance);
    return (Bytes){copy, archive.size};
}

Bytes tflite_archive_find(Context *context, Bytes file) {
    Directory directory = {0};
    if (!find_directory(context->arena, file, &directory))
        return (Bytes){0};
    size_t recorded = little_endian_at(file.data + directory.end + END_DIRECTORY_OFFSET, 4),
           first = recorded;
    for (size_t i = 0; i < directory.entries.count; i++)
        first = MINIMUM(first,
                        little_endian_at(file.data + directory.entries.items[i] + ENTRY_OFFSET, 4));
    // A zip that was merely concatenated counts from its own start, so go by distances.
    size_t start = directory.entries.items[0] - (recorded - first);
    if (start > directory.entries.items[0])
        return (Bytes){0};
    return moved(context, (Bytes){file.data + start, file.size - start}, -(int64_t)first);
}

void tflite_archive_append(const TfliteModel *model, Output *output) {
    Context *context = output_context(output);
    if (!model->labels.name && model->archive.size) {
        Bytes placed = moved(context, model->archive, (int64_t)output_size(output));
        output_write(output, placed.data, placed.size);
    }
    if (!model->labels.name)
        return;
    ZipWriter writer = {output};
    zip_add(&writer, model->labels.name, model->labels.data, NULL);
    const Zip *old = model->archive.size ? zip_open(context, model->archive) : &(Zip){0};
    FOR_EACH_ITEM (const ZipEntry, file, old->entries)
        if (!string_equal(file->name, model->labels.name))
            zip_add(&writer, file->name, zip_contents(old, file), NULL);
    zip_finish(&writer);
}
