// What all parts of the HDF5 reader share: the file's addresses, its checksums and the limits.
//
// HDF5's structures point at each other by address, so a hostile file can make them share parts or
// form cycles. One rule bounds all that: whatever is visited or copied is paid for, at each visit,
// from an allowance in proportion to the file.
#pragma once

#include "base/map.h"
#include "wire/cursor.h"

// The address of what was never stored, and the size of an axis that may grow without limit.
#define HDF5_UNDEFINED UINT64_MAX

typedef VECTOR(Bytes) Hdf5Records;

typedef struct {
    Context *context;
    Arena *scratch; // for whatever the finished tree does not need
    Bytes image;    // from the superblock on, where addresses count from
    size_t address_size, length_size;
    uint64_t root, extension; // the addresses of two object headers
    const char *complaint;    // the message for damage in the object that is being read
    uint64_t structure_left;  // see hdf5_spend
    uint64_t unpacked_left;   // see hdf5_may_unpack
    Map collections;          // of the global heap, by address
    // By the type of message: the heap that holds those which several objects share.
    const struct Hdf5Heap *shared_heaps[16];
} Hdf5File;

// From the signature on, which may follow a block of the user's own. Empty if there is none.
Bytes hdf5_without_user_block(Bytes image);
// Reads the superblock.
Hdf5File hdf5_open(Context *context, Bytes image);

// Fails with the file's complaint unless the condition holds.
void hdf5_require(const Hdf5File *file, bool condition);
// Fails for a sound file that uses a `feature` which is not read.
_Noreturn void hdf5_refuse(const Hdf5File *file, const char *feature);
// Fails unless a `structure` has a version from `oldest` to `newest`. Returns the version.
unsigned hdf5_take_version(const Hdf5File *file, Cursor *cursor, const char *structure,
                           unsigned oldest, unsigned newest);

// Pays for `size` bytes of structure, and fails when the allowance is used up.
void hdf5_spend(Hdf5File *file, uint64_t size);
// Pays for `size` bytes of numbers that can't be borrowed, if that allowance still has them.
bool hdf5_may_unpack(Hdf5File *file, uint64_t size);

Cursor hdf5_cursor(const Hdf5File *file, Bytes bytes);
Bytes hdf5_bytes_at(const Hdf5File *file, uint64_t address, uint64_t size);
// Both give HDF5_UNDEFINED for a field of all ones.
uint64_t hdf5_take_address(const Hdf5File *file, Cursor *cursor);
uint64_t hdf5_take_length(const Hdf5File *file, Cursor *cursor);

// The rest of the file after the `signature`, which must be at `address`.
Cursor hdf5_begin_block(const Hdf5File *file, uint64_t address, const char *signature);
// Pays for the bytes from `address` up to the cursor.
void hdf5_end_block(Hdf5File *file, uint64_t address, const Cursor *cursor);
// The same for a block whose checksum comes next, which is taken and verified.
void hdf5_end_checked_block(Hdf5File *file, uint64_t address, Cursor *cursor);
void hdf5_verify(const Hdf5File *file, Bytes bytes, uint64_t checksum);

// UINT64_MAX if it overflows, which is more than any file holds.
static inline uint64_t hdf5_product(uint64_t a, uint64_t b) {
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline uint64_t hdf5_divide_up(uint64_t a, uint64_t b) {
    return a / b + (a % b != 0);
}

// Rounded down, and 0 for 0.
static inline unsigned hdf5_log2(uint64_t number) {
    return 63 - (unsigned)__builtin_clzll(number | 1);
}

// The size of a field that holds numbers up to `most`.
static inline size_t hdf5_field_size(uint64_t most) {
    return hdf5_log2(most) / 8 + 1;
}

// The older structures pad their parts to a multiple of eight bytes.
static inline uint64_t hdf5_padding(uint64_t size) {
    return -size % 8;
}
