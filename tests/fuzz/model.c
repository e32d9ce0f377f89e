// Any model, as a bundle (support/bundle.h), through its reader and the passes to a writer and the
// check. Each reader is fuzzed by this target, from its own folder of inputs.
#include "support/fuzzing.h"
#include "support/mutation.h"

#include "base/output.h"
#include "commands/command.h"
#include "commands/load.h"
#include "wire/zip.h"

#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_ELEMENTS_CHECKED = 20000, MOST_MEMORY = 24 << 20 };

// By the input's first letter. Stored inputs depend on the order, so add to the end.
static const struct {
    void (*run)(Command *);
    const char *flags;
} routes[] = {
    {command_convert, "--to=tflite"},
    {command_convert, "--to=onnx"},
    {command_convert, "--to=nnf"},
    {command_convert, "--to=c"},
    {command_convert, "--to=coreml"},
    {command_convert, "--to=caffe"},
    {command_convert, "--to=circle"},
    {command_convert, "--to=pytorch"},
    {command_convert, "--to=keras"},
    {command_convert, "--to=tensorflow"},
    {command_convert, "--to=onnx --opset=11 --io-layout=nchw"},
    {command_convert, "--to=tflite --dequantize --io-layout=nhwc"},
    {command_inspect, ""},
    {command_convert, "--to=onnx --quantize=fp16"},
    {command_convert, "--to=tflite --quantize=int8-weights"},
    {command_convert, "--to=tflite --profile=gpu"},
    {command_convert, "--to=tflite --profile=micro"},
    {command_convert, "--to=ncnn"},
    {command_convert, "--to=c --max-detections=3"},
    {command_convert, "--to=tflite --max-detections=3 --image=x --std=2 --rename=x=y"},
};

// No flag that names a file may come from the input, but for one that is checked.
static const char *const input_flags[] = {
    "from",           "shape",     "input",         "output", "set", "weights",
    "random-weights", "signature", "keras-backend", "dtype",  NULL};

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void *folder) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static const char *create_folder(Context *context) {
    const char *parent = getenv("TMPDIR");
    char *folder = (char *)path_join(context, parent ? parent : "/tmp", "nnferry-fuzz-XXXXXX");
    if (!mkdtemp(folder))
        abort();
    context_defer(context, remove_folder, folder);
    return folder;
}

static void unpack(Context *context, const char *folder, const char *name, Bytes content) {
    char *path = (char *)path_inside(context, folder, name);
    for (char *slash = path + strlen(folder); (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "wb");
    REQUIRE(context, file, "no name for a file");
    fwrite(content.data, 1, content.size, file);
    fclose(file);
}

// A folder with the ending of an archive is packed, so that its files may change in size.
static const char *packed(Context *context, const char *folder, const BundledFile *files,
                          size_t count) {
    const char *path = path_join(context, path_folder(context, folder), "packed.pt2");
    ZipWriter writer = {output_create(context, path)};
    for (size_t i = 0; i < count; i++) {
        const char *heading = string_from_bytes(context->arena, files[i].heading);
        zip_add(&writer, string_split(context->arena, heading, ' ').items[0], files[i].content,
                NULL);
    }
    zip_finish(&writer);
    return path;
}

// `folder` is NULL for flags that don't come from the input.
static void add_flags(Context *context, Options *options, Strings words, const char *folder) {
    for (size_t i = 0; i < words.count; i++) {
        if (!string_starts_with(words.items[i], "--"))
            continue;
        const char *name = words.items[i] + 2, *equals = name + strcspn(name, "=");
        Option option = {string_format(context->arena, "%.*s", (int)(equals - name), name),
                         equals + (*equals != '\0')};
        if (string_equal(option.name, "weights"))
            option.value = path_inside(context, folder, option.value);
        if (!folder || string_index(input_flags, option.name) >= 0)
            PUSH(context->arena, *options, option);
    }
}

static void count_elements(Graph *graph, void *total) {
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->input_count + node->output_count; i++) {
            const Value *value = i < node->output_count ? node->outputs[i]
                                                        : node_input(node, i - node->output_count);
            double count = 1;
            for (int axis = 0; value && axis < value_rank(value); axis++)
                count *= dim_is_known(value_dim(value, axis))
                             ? MAXIMUM((double)value_size(value, axis), 1)
                             : 16;
            *(double *)total += count;
        }
    }
}

FUZZ(context, input) {
    context->memory_limit = MOST_MEMORY; // running out is an answer like any other
    BundledFile files[MOST_BUNDLED_FILES];
    size_t count = bundle_split(input, files);
    REQUIRE(context, count, "no files");
    const char *folder = create_folder(context), *model = NULL;
    Options options = {0};
    for (size_t i = 0; i < count; i++) {
        Strings words =
            string_split(context->arena, string_from_bytes(context->arena, files[i].heading), ' ');
        REQUIRE(context, words.count && *words.items[0], "no name for a file");
        unpack(context, folder, words.items[0], files[i].content);
        add_flags(context, &options, words, folder);
        if (i == 0)
            model = path_inside(context, folder,
                                string_split(context->arena, words.items[0], '/').items[0]);
    }

    if ((string_ends_with(model, ".pt2") || string_ends_with(model, ".pt")) &&
        folder_exists(context, model))
        model = packed(context, model, files, count);

    double elements = 0;
    graph_visit(load_graph(load_prepare(context, &options, model, NULL)), count_elements,
                &elements);
    size_t route = (uint8_t)(input.data[0] - 'a') % COUNT_OF(routes);
    add_flags(context, &options, string_split(context->arena, routes[route].flags, ' '), NULL);
    if (elements > MOST_ELEMENTS_CHECKED)
        PUSH(context->arena, options, (Option){"no-verify", ""});
    // The result is staged, and never committed.
    Command command = {context, &options, model, path_join(context, folder, "result"),
                       .report = {{context->arena}, {context->arena}}};
    routes[route].run(&command);
}
