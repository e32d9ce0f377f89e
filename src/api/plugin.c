#include "api/plugin.h"

#include "base/text.h"

#include <dlfcn.h>
#include <string.h>

static void close_library(void *handle) {
    dlclose(handle);
}

// A plugin links to nothing: it takes our functions from the process. A host that has loaded this
// library for itself alone, as Python does, would hide them.
static void publish_own_symbols(void) {
    static const char anchor = 0;
    Dl_info own;
    void *handle =
        dladdr(&anchor, &own) ? dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL) : NULL;
    if (handle)
        dlclose(handle);
}

void plugin_load(Context *context, const char *path, nnf_job *job) {
    // Without a slash the loader would search the system's folders instead of this one.
    const char *file = strchr(path, '/') ? path : string_format(context->arena, "./%s", path);
    publish_own_symbols();
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        const char *cause = dlerror();
        fail_usage(context, "--plugin can't load %s%s", cause,
                   strstr(cause, "symbol: nnf_")
                       ? "; it needs a later nnferry, or a program that is linked with -rdynamic"
                       : "");
    }
    context_defer(context, close_library, handle);
    void *symbol = dlsym(handle, "nnf_plugin_init");
    if (!symbol)
        fail_usage(context, "%s is no plugin: it doesn't define nnf_plugin_init", path);
    nnf_status (*init)(nnf_job *);
    memcpy((void *)&init, (const void *)&symbol, sizeof init);
    // The public functions that it calls have guards of their own, so no jump crosses it.
    if (init(job) != NNF_OK)
        fail_usage(context, "the plugin %s failed to start%s%s", path,
                   *nnf_job_error(job) ? ": " : "", nnf_job_error(job));
}
