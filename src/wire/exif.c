#include "wire/exif.h"

#include "base/text.h"

enum { ORIENTATION_TAG = 0x112, ENTRY_SIZE = 12, JPEG_EXIF = 0xE1, JPEG_SCAN = 0xDA };

// Zero past the end.
static size_t number_at(Bytes bytes, size_t offset, size_t size, bool is_big_endian) {
    size_t number = 0;
    for (size_t i = 0; i < size && offset + size <= bytes.size; i++)
        number = number << 8 | bytes.data[offset + (is_big_endian ? i : size - 1 - i)];
    return number;
}

static Bytes part_of(Bytes bytes, size_t offset, size_t size) {
    offset = MINIMUM(offset, bytes.size);
    return (Bytes){bytes.data + offset, MINIMUM(size, bytes.size - offset)};
}

// A segment is 0xFF, its kind, and a length that counts itself.
static Bytes find_in_jpeg(Bytes file) {
    static const char mark[] = "Exif\0";
    for (size_t at = 2; number_at(file, at, 1, true) == 0xFF;) {
        size_t kind = number_at(file, at + 1, 1, true), size = number_at(file, at + 2, 2, true);
        Bytes segment = part_of(file, at + 4, size - 2);
        if (kind == JPEG_SCAN)
            break;
        if (kind == JPEG_EXIF && bytes_start_with(segment, mark))
            return part_of(segment, sizeof mark, SIZE_MAX);
        at += kind == 0xFF ? 1 : 2 + size;
    }
    return (Bytes){0};
}

// A chunk is its length, its kind, its contents and a checksum.
static Bytes find_in_png(Bytes file) {
    for (size_t at = 8; at < file.size; at += 12 + number_at(file, at, 4, true))
        if (bytes_start_with(part_of(file, at + 4, 4), "eXIf"))
            return part_of(file, at + 8, number_at(file, at, 4, true));
    return (Bytes){0};
}

// The data is laid out as a TIFF file, whose first directory has the tag.
static size_t orientation_in(Bytes data) {
    bool is_big_endian = bytes_start_with(data, "MM");
    size_t directory = number_at(data, 4, 4, is_big_endian);
    for (size_t i = number_at(data, directory, 2, is_big_endian); i-- > 0;) {
        size_t entry = directory + 2 + i * ENTRY_SIZE;
        if (number_at(data, entry, 2, is_big_endian) == ORIENTATION_TAG)
            return number_at(data, entry + 8, 2, is_big_endian);
    }
    return 0;
}

Tensor exif_upright(Bytes file, const Tensor *pixels) {
    static const struct {
        bool reverses[2], swaps; // rows and columns, in that order
    } turns[] = {
        [2] = {{false, true}},        [3] = {{true, true}},        [4] = {{true, false}},
        [5] = {{false, false}, true}, [6] = {{true, false}, true}, [7] = {{true, true}, true},
        [8] = {{false, true}, true},
    };
    size_t orientation = orientation_in(bytes_start_with(file, "\x89PNG")    ? find_in_png(file)
                                        : bytes_start_with(file, "\xFF\xD8") ? find_in_jpeg(file)
                                                                             : (Bytes){0});
    Tensor view = *pixels;
    if (orientation >= COUNT_OF(turns))
        return view;
    for (int axis = 0; axis < 2; axis++)
        if (turns[orientation].reverses[axis])
            view = tensor_sliced(&view, axis, view.sizes[axis] - 1, view.sizes[axis], -1);
    return turns[orientation].swaps ? tensor_transposed(&view, PERMUTATION(1, 0, 2)) : view;
}
