// An object's header: a list of messages, which say all that there is to know about it.
#pragma once

#include "wire/hdf5/file.h"

typedef enum {
    HDF5_DATASPACE = 1,
    HDF5_LINK_STORAGE = 2,
    HDF5_DATATYPE = 3,
    HDF5_OLD_FILL_VALUE = 4,
    HDF5_FILL_VALUE = 5,
    HDF5_LINK = 6,
    HDF5_EXTERNAL_FILES = 7,
    HDF5_LAYOUT = 8,
    HDF5_FILTERS = 11,
    HDF5_ATTRIBUTE = 12,
    HDF5_SHARED_TABLE = 15,
    HDF5_CONTINUATION = 16,
    HDF5_SYMBOL_TABLE = 17,
    HDF5_DRIVER = 20,
    HDF5_ATTRIBUTE_STORAGE = 21,
    HDF5_CACHE_IMAGE = 24,
} Hdf5MessageType;

typedef struct {
    unsigned type;
    bool is_shared; // `bytes` only say where the message is
    Bytes bytes;
} Hdf5Message;

typedef VECTOR(Hdf5Message) Hdf5Header;

// Reads the superblock's extension, which must be done before any other header is read.
void hdf5_read_extension(Hdf5File *file);

Hdf5Header hdf5_header(Hdf5File *file, uint64_t address);
// The message itself, wherever it is.
Bytes hdf5_message_contents(Hdf5File *file, Hdf5Message message);
// The contents of the first message of a type. Their data is NULL if there is none.
Bytes hdf5_message(Hdf5File *file, Hdf5Header header, Hdf5MessageType type);
// The contents of all messages of the type HDF5_LINK or HDF5_ATTRIBUTE. When they are many or
// large, they are not in the header but in a heap, which the format calls dense storage.
Hdf5Records hdf5_all_messages(Hdf5File *file, Hdf5Header header, Hdf5MessageType type);
