#include "wire/hdf5_wheel.h"

#include "base/file.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

// Anywhere else the neighbouring folders may be a stranger's.
#ifndef NNFERRY_IN_WHEEL
#define NNFERRY_IN_WHEEL 0
#endif

// `pattern` starts from the folder that holds `file`.
static void *open_beside(Context *context, const char *file, const char *pattern) {
    char resolved[PATH_MAX];
    if (!realpath(file, resolved))
        return NULL;
    Text whole = {context->arena};
    for (const char *at = path_folder(context, resolved); *at; at++)
        text_format(&whole, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    text_append(&whole, pattern);
    glob_t found = {0};
    void *handle = NULL;
    if (glob(text_string(&whole), 0, NULL, &found) == 0)
        handle = dlopen(found.gl_pathv[0], RTLD_LAZY);
    globfree(&found);
    return handle;
}

void *hdf5_open_from_h5py(Context *context) {
    static const char anchor = 0;
    Dl_info own;
    if (!NNFERRY_IN_WHEEL || !dladdr(&anchor, &own))
        return NULL;
    if (string_ends_with(own.dli_fname, ".so"))
        return open_beside(context, own.dli_fname, "/../h5py.libs/libhdf5-*.so*");
    return open_beside(context, "/proc/self/exe",
                       "/../lib*/python3*/*-packages/h5py.libs/libhdf5-*.so*");
}
