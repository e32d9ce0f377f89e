#include "formats/archive.h"

#include "base/mount.h"
#include "formats/registry.h"
#include "wire/zip.h"

typedef struct {
    const char *path;
    const Format *format;
} Candidate;

// The files and folders that look most like a model, in the order of their paths.
typedef struct {
    Context *context;
    const Format *wanted;
    Likeness likeness;
    VECTOR(Candidate) candidates;
    const char *inner_zip; // not opened, since each level would multiply what may be unpacked
} Search;

// Returns whether `path` is a model, and no mere folder that holds one.
static bool consider(Search *search, const char *path, Bytes content) {
    Detected found = format_likeliest(search->context, path, content);
    if (!found.format || (search->wanted && found.format != search->wanted) ||
        (!content.data && found.likeness != SURELY_THIS_FORMAT))
        return false;
    if (found.likeness > search->likeness) {
        search->likeness = found.likeness;
        search->candidates.count = 0;
    }
    if (found.likeness == search->likeness)
        PUSH(search->context->arena, search->candidates, (Candidate){path, found.format});
    return true;
}

static void search_in(Search *search, const char *path) {
    Context *context = search->context;
    if (!folder_exists(context, path)) {
        Bytes content = file_map(context, path);
        if (content.size && !consider(search, path, content) && zip_detect(content) &&
            string_equal_in_any_case(path_ending(path), ".zip"))
            search->inner_zip = path;
    } else if (!consider(search, path, (Bytes){0})) {
        Strings names = folder_list(context, path);
        FOR_EACH (const char *, name, names)
            if (*name != '.' && !string_equal(name, "__MACOSX")) // what macOS adds
                search_in(search, path_join(context, path, name));
    }
}

typedef enum { WHOLE, GRAPH_OF_PAIR, WEIGHTS_OF_PAIR } Role;

static Role role_of(Context *context, const Candidate *candidate) {
    const char *pair = candidate->format->pair;
    Strings endings = string_split(context->arena, pair ? pair : "", ' ');
    for (size_t i = 0; i < endings.count; i++)
        if (string_equal_in_any_case(endings.items[i], path_ending(candidate->path)))
            return i ? WEIGHTS_OF_PAIR : GRAPH_OF_PAIR;
    return WHOLE;
}

static const char *format_and_folder(Context *context, const Candidate *candidate) {
    return string_format(context->arena, "%s %s", candidate->format->name,
                         path_folder(context, candidate->path));
}

// Weights that lie beside a graph of their format are no model of their own.
static Strings models_among(const Search *search) {
    Context *context = search->context;
    Map graphs = {.arena = context->arena};
    FOR_EACH_ITEM (Candidate, candidate, search->candidates)
        if (role_of(context, candidate) == GRAPH_OF_PAIR)
            map_put(&graphs, format_and_folder(context, candidate), candidate);
    Strings paths = {0};
    FOR_EACH_ITEM (const Candidate, candidate, search->candidates)
        if (role_of(context, candidate) != WEIGHTS_OF_PAIR ||
            !map_get(&graphs, format_and_folder(context, candidate)))
            PUSH(context->arena, paths, candidate->path);
    return paths;
}

static const char *model_in(Context *context, const char *folder, const Format *format) {
    Search search = {context, format, NOT_THIS_FORMAT};
    search_in(&search, folder);
    Strings models = models_among(&search);
    REQUIRE(context, models.count || !search.inner_zip,
            "this zip archive holds another, '%s'; unpack it, and give that one",
            path_name(search.inner_zip));
    REQUIRE(context, models.count, "this zip archive holds no model in %s",
            format ? format->title : "a format that nnferry knows");
    REQUIRE(context, models.count == 1, "this zip archive holds several models; name one of %s",
            string_join(context->arena, models.items, models.count));
    if (!string_equal(models.items[0], folder))
        notice(context, "the model in the zip archive is %s", models.items[0]);
    return models.items[0];
}

// The longest beginning of `path` that is there.
static const char *existing_part(Context *context, const char *path) {
    while (*path_name(path) && !string_equal(path, ".") && !file_exists(context, path) &&
           !folder_exists(context, path))
        path = path_folder(context, path);
    return path;
}

// Mounts the zip that `path` leads into. So it does one that `path` names, if `takes_whole` and no
// format claims it.
static void mount(Context *context, const char *path, bool takes_whole) {
    const char *file = existing_part(context, path);
    if ((file == path && !takes_whole) || mount_find(context, file) || !file_exists(context, file))
        return;
    Bytes content = file_map(context, file);
    Location location = context->location;
    context->location = (Location){file};
    if (zip_detect(content) && (file != path || !format_likeliest(context, file, content).format))
        zip_mount(zip_open(context, content), file);
    context->location = location;
}

void archive_reach(Context *context, const char *path) {
    mount(context, path, false);
}

const char *archive_resolve(Context *context, const char *path, const Format *format) {
    mount(context, path, !format || string_equal_in_any_case(path_ending(path), ".zip"));
    const Mounted *mounted = mount_find(context, path);
    if (!mounted || !mounted->is_folder)
        return path;
    Location location = context->location;
    context->location = (Location){path};
    const char *model = model_in(context, path, format);
    context->location = location;
    return model;
}
