#include "wire/hdf5_library.h"

#include "base/text.h"
#include "wire/hdf5_wheel.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const char *const library_names[] = {
    "libhdf5_serial.so.103",
    "libhdf5_serial.so.310",
    "libhdf5_serial.so.320",
    "libhdf5_serial.so",
    "libhdf5.so.320",
    "libhdf5.so.310",
    "libhdf5.so.200",
    "libhdf5.so.103",
    "libhdf5.so",
    "libhdf5.dylib",
    "/opt/homebrew/lib/libhdf5.dylib",
};

// The handle is never closed: loading the library again is slow.
static void *open_library(Context *context) {
    const char *chosen = getenv("NNFERRY_HDF5");
    bool is_chosen = chosen && *chosen;
    void *handle = is_chosen ? dlopen(chosen, RTLD_LAZY) : hdf5_open_from_h5py(context);
    for (size_t i = 0; !is_chosen && !handle && i < COUNT_OF(library_names); i++)
        handle = dlopen(library_names[i], RTLD_LAZY);
    REQUIRE(context, handle,
            "Keras weights are HDF5, and libhdf5 could not be loaded%s%s. Install it (libhdf5-dev "
            "on Debian and Ubuntu, hdf5 elsewhere), or set NNFERRY_HDF5 to the library's path",
            is_chosen ? " from " : "", is_chosen ? chosen : "");
    return handle;
}

static void *find_symbol(Context *context, void *handle, const char *name) {
    // From 1.12 on this one has a number, and differs only in what we don't look at.
    void *symbol = string_equal(name, "H5Literate") ? dlsym(handle, "H5Literate2") : NULL;
    if (!symbol)
        symbol = dlsym(handle, name);
    REQUIRE(context, symbol, "the installed libhdf5 lacks %s; version 1.10 or later is needed",
            name);
    return symbol;
}

Hdf5Library hdf5_library_load(Context *context) {
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {{"H5P_CLS_FILE_ACCESS_ID_g", offsetof(Hdf5Library, file_access_class)},
#define X(Result, name, parameters) {#name, offsetof(Hdf5Library, name)},
                   HDF5_FUNCTIONS(X)
#undef X
    };
    Hdf5Library library;
    void *handle = open_library(context);
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *symbol = find_symbol(context, handle, symbols[i].name);
        memcpy((char *)&library + symbols[i].offset, (const void *)&symbol, sizeof symbol);
    }
    return library;
}

void hdf5_library_start(Context *context, const Hdf5Library *library) {
    unsigned major = 0, minor = 0, patch = 0;
    library->H5get_libversion(&major, &minor, &patch);
    REQUIRE(context, major > 1 || minor >= 10,
            "the installed libhdf5 is version %u.%u; 1.10 or later is needed", major, minor);
    REQUIRE(context, library->H5open() >= 0, "libhdf5 failed to start");
    library->H5Eset_auto2(HDF5_DEFAULT, NULL, NULL);
    library->H5PLset_loading_state(0);
}
