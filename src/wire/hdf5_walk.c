#include "wire/hdf5_walk.h"

#include "base/map.h"

#include <string.h>

enum { MOST_OPEN = HDF5_MOST_DEPTH + 16, LEAST_BYTES_A_LINK = 8, BEST_DEFLATE = 1100 };

typedef struct {
    Context *context;
    const Hdf5Library *library;
    Bytes image;
    const char *const *unwanted;
    Text *records;
    size_t links_left; // links may form cycles, and a file has room for only so many
    Hdf5Id open[MOST_OPEN];
    int open_count;
} Walk;

static _Noreturn void fail_damaged(const Walk *walk, const char *path) {
    fail(walk->context, "the HDF5 data is damaged or cut short%s%s", *path ? " at " : "", path);
}

static void add_part(Walk *walk, Bytes first, Bytes second) {
    uint64_t size = first.size + second.size;
    text_append_bytes(walk->records, &size, sizeof size);
    text_append_bytes(walk->records, first.data, first.size);
    text_append_bytes(walk->records, second.data, second.size);
}

// The contents come in two pieces.
static void add_record(Walk *walk, uint64_t kind, const char *name, Bytes head, Bytes tail) {
    text_append_bytes(walk->records, &kind, sizeof kind);
    add_part(walk, bytes_of_string(name), (Bytes){0});
    add_part(walk, head, tail);
}

static void add_note(Walk *walk, Hdf5Record kind, const char *name) {
    add_record(walk, kind, name, (Bytes){0}, (Bytes){0});
}

// Checks a new handle, and remembers it for close_since.
static Hdf5Id opened(Walk *walk, Hdf5Id id, const char *path) {
    if (id < 0)
        fail_damaged(walk, path);
    walk->open[walk->open_count++] = id;
    return id;
}

static void close_since(Walk *walk, int count) {
    while (walk->open_count > count)
        walk->library->H5Idec_ref(walk->open[--walk->open_count]);
}

// The names of an object's links or attributes.
typedef struct {
    Context *context;
    Strings names, soft_links;
    Strings *list; // where `name` goes
    const char *name;
    bool has_failed;
} Listing;

static void keep_name(void *argument) {
    Listing *listing = argument;
    Arena *arena = listing->context->arena;
    const char *name = string_copy(arena, listing->name);
    PUSH(arena, *listing->list, name);
}

// No failure may jump across the library.
static int list_name(Listing *listing, Strings *list, const char *name) {
    listing->list = list;
    listing->name = name;
    listing->has_failed = !context_guard(listing->context, keep_name, listing);
    return listing->has_failed ? -1 : 0;
}

static int list_attribute(Hdf5Id owner, const char *name, const void *info, void *user) {
    Listing *listing = user;
    return list_name(listing, &listing->names, name);
}

static int list_link(Hdf5Id owner, const char *name, const void *info, void *user) {
    Listing *listing = user;
    bool is_hard = *(const int *)info == HDF5_HARD_LINK;
    return list_name(listing, is_hard ? &listing->names : &listing->soft_links, name);
}

static Listing list_names(Walk *walk, Hdf5Id id, const char *path, bool of_links) {
    const Hdf5Library *library = walk->library;
    Listing listing = {.context = walk->context};
    int status = (of_links ? library->H5Literate : library->H5Aiterate2)(
        id, HDF5_BY_NAME, HDF5_ANY_ORDER, NULL, of_links ? list_link : list_attribute, &listing);
    if (listing.has_failed)
        fail_again(walk->context);
    if (status < 0)
        fail_damaged(walk, path);
    return listing;
}

// Strings of fixed or variable length, each terminated. No data for any other attribute.
static Bytes read_strings(Walk *walk, Hdf5Id attribute, const char *path) {
    const Hdf5Library *library = walk->library;
    Arena *arena = walk->context->arena;
    Hdf5Id type = opened(walk, library->H5Aget_type(attribute), path);
    if (library->H5Tget_class(type) != HDF5_STRING)
        return (Bytes){0};
    Hdf5Id space = opened(walk, library->H5Aget_space(attribute), path);
    size_t count = (size_t)library->H5Sget_simple_extent_npoints(space);
    bool is_variable = library->H5Tis_variable_str(type) > 0;
    size_t size = is_variable ? sizeof(char *) : library->H5Tget_size(type);
    if (!size || count > walk->image.size / size)
        fail_damaged(walk, path);
    void *stored = arena_allocate(arena, count, size);
    if (count && library->H5Aread(attribute, type, stored) < 0)
        fail_damaged(walk, path);

    Text strings = {.arena = arena};
    for (size_t i = 0; i < count; i++) {
        const char *string = is_variable ? ((char **)stored)[i] : (char *)stored + i * size;
        if (string)
            text_append_bytes(&strings, string,
                              is_variable ? strlen(string) : strnlen(string, size));
        text_append_bytes(&strings, "", 1);
    }
    return text_bytes(&strings);
}

// Returns whether they say that opaque numbers are bfloat16.
static bool read_attributes(Walk *walk, Hdf5Id id, const char *path) {
    Strings names = list_names(walk, id, path, false).names;
    int mark = walk->open_count;
    bool is_bfloat16 = false;
    FOR_EACH (const char *, name, names) {
        Hdf5Id attribute = opened(walk, walk->library->H5Aopen(id, name, HDF5_DEFAULT), path);
        Bytes strings = read_strings(walk, attribute, path);
        if (strings.data)
            add_record(walk, RECORD_ATTRIBUTE, name, strings, (Bytes){0});
        is_bfloat16 |= string_equal(name, "dtype") && bytes_start_with(strings, "bfloat16");
        close_since(walk, mark);
    }
    return is_bfloat16;
}

static Element element_of(const Hdf5Library *library, Hdf5Id type, bool is_bfloat16) {
    static const struct {
        Element element;
        size_t exponent_bias;
    } floats[] = {{ELEMENT_FLOAT32, 127},
                  {ELEMENT_FLOAT16, 15},
                  {ELEMENT_BFLOAT16, 127},
                  {ELEMENT_FLOAT64, 1023}};
    int kind = library->H5Tget_class(type);
    size_t size = library->H5Tget_size(type);
    if (kind == HDF5_OPAQUE && size == 2 && is_bfloat16)
        return ELEMENT_BFLOAT16;
    for (size_t i = 0; kind == HDF5_FLOAT && i < COUNT_OF(floats); i++)
        if (size == element_size(floats[i].element) &&
            library->H5Tget_ebias(type) == floats[i].exponent_bias)
            return floats[i].element;
    if (kind != HDF5_INTEGER)
        return ELEMENT_NONE;
    ElementKind sign = library->H5Tget_sign(type) == HDF5_UNSIGNED ? KIND_UNSIGNED : KIND_SIGNED;
    for (Element element = ELEMENT_FLOAT32; element < ELEMENT_COUNT; element++)
        if (element_kind(element) == sign && (size_t)element_bits(element) == size * 8)
            return element;
    return ELEMENT_NONE;
}

// Adds the dataset's record, or returns its problem.
static const char *read_dataset(Walk *walk, Hdf5Id id, const char *path, bool is_bfloat16) {
    const Hdf5Library *library = walk->library;
    Context *context = walk->context;
    Hdf5Id storage = opened(walk, library->H5Dget_create_plist(id), path);
    int layout = library->H5Pget_layout(storage);
    if (layout == HDF5_VIRTUAL || library->H5Pget_external_count(storage) != 0)
        return "it is stored in another file, which is never opened";
    Hdf5Id type = opened(walk, library->H5Dget_type(id), path);
    Element element = element_of(library, type, is_bfloat16);
    if (!element)
        return "it does not hold plain numbers";

    Hdf5Id space = opened(walk, library->H5Dget_space(id), path);
    int rank = library->H5Sget_simple_extent_ndims(space);
    Hdf5Dataset dataset = {element, rank};
    if (rank < 0 || rank > MAX_RANK ||
        library->H5Sget_simple_extent_dims(space, (uint64_t *)dataset.sizes, NULL) < 0)
        fail_damaged(walk, path);
    uint64_t size = dataset.size =
        (uint64_t)element_count_checked(context, rank, dataset.sizes) * element_size(element);
    // The library would make up zeroes for what was never written.
    if (size > MINIMUM(library->H5Dget_storage_size(id), walk->image.size) * BEST_DEFLATE)
        return "its numbers were never written";

    bool is_swapped = library->H5Tget_class(type) != HDF5_OPAQUE &&
                      library->H5Tget_order(type) != HDF5_LITTLE_ENDIAN;
    if (layout == HDF5_CONTIGUOUS && size && !is_swapped) {
        dataset.offset = library->H5Dget_offset(id);
        add_record(walk, RECORD_DATASET, "", KEY_OF(dataset), (Bytes){0});
        return NULL;
    }
    if (is_swapped) {
        type = opened(walk, library->H5Tcopy(type), path);
        library->H5Tset_order(type, HDF5_LITTLE_ENDIAN);
    }
    Buffer *buffer = buffer_create(context, size);
    void *data = memset(buffer->data, 0, size);
    if (library->H5Dread(id, type, HDF5_DEFAULT, HDF5_DEFAULT, HDF5_DEFAULT, data) < 0)
        return "it is damaged, or packed by a filter that is not built into libhdf5";
    add_record(walk, RECORD_DATASET, "", KEY_OF(dataset), (Bytes){data, size});
    buffer_discard(buffer);
    return NULL;
}

static void read_object(Walk *walk, Hdf5Id parent, const char *name, const char *path);

static void read_members(Walk *walk, Hdf5Id group, const char *path) {
    Listing listing = list_names(walk, group, path, true);
    if (listing.names.count + listing.soft_links.count > walk->links_left)
        fail_damaged(walk, path);
    walk->links_left -= listing.names.count + listing.soft_links.count;
    for (size_t i = 0; i < listing.soft_links.count; i++) {
        add_note(walk, RECORD_OPEN, listing.soft_links.items[i]);
        add_note(walk, RECORD_PROBLEM, "it is a link to another place, which is never followed");
        add_note(walk, RECORD_CLOSE, "");
    }
    FOR_EACH (const char *, name, listing.names) {
        // A slash would make a path of the name, which could lead through any link.
        if (strchr(name, '/'))
            fail_damaged(walk, path);
        if (!*path && string_index(walk->unwanted, name) >= 0)
            continue;
        add_note(walk, RECORD_OPEN, name);
        read_object(walk, group, name,
                    string_format(walk->context->arena, "%s%s%s", path, *path ? "/" : "", name));
    }
}

static void read_object(Walk *walk, Hdf5Id parent, const char *name, const char *path) {
    const Hdf5Library *library = walk->library;
    int mark = walk->open_count;
    REQUIRE(walk->context, mark < HDF5_MOST_DEPTH, "the HDF5 groups are nested too deeply");
    Hdf5Id id = opened(walk, library->H5Oopen(parent, name, HDF5_DEFAULT), path);
    bool is_bfloat16 = read_attributes(walk, id, path);
    int kind = library->H5Iget_type(id);
    const char *problem = kind == HDF5_DATASET ? read_dataset(walk, id, path, is_bfloat16) : NULL;
    if (problem)
        add_note(walk, RECORD_PROBLEM, problem);
    if (kind == HDF5_GROUP)
        read_members(walk, id, path);
    add_note(walk, RECORD_CLOSE, "");
    close_since(walk, mark);
}

// With these the library's every "copy" of the image is the image itself, which it only reads.
static void *image_allocate(size_t size, int occasion, void *image) {
    return image;
}

static void *image_copy(void *target, const void *source, size_t size, int occasion, void *image) {
    return target == image && source == image ? target : NULL;
}

static void *image_reallocate(void *old, size_t size, int occasion, void *image) {
    return NULL;
}

static int image_release(void *old, int occasion, void *image) {
    return 0;
}

static void *image_share(void *image) {
    return image;
}

static int image_unshare(void *image) {
    return 0;
}

static void read_tree(Walk *walk) {
    const Hdf5Library *library = walk->library;
    Hdf5ImageCallbacks callbacks = {image_allocate,          image_copy,  image_reallocate,
                                    image_release,           image_share, image_unshare,
                                    (void *)walk->image.data};
    Hdf5Id access = opened(walk, library->H5Pcreate(*library->file_access_class), "");
    REQUIRE(walk->context,
            library->H5Pset_fapl_core(access, 1, false) >= 0 &&
                library->H5Pset_file_image_callbacks(access, &callbacks) >= 0 &&
                library->H5Pset_file_image(access, walk->image.data, walk->image.size) >= 0,
            "libhdf5 can't read from memory");
    // The library insists on a name that no file has.
    Hdf5Id file = opened(walk, library->H5Fopen("/dev/null/image", HDF5_READ_ONLY, access), "");
    read_object(walk, file, "/", "");
}

// Nothing is freed at the end, since the process ends too.
void hdf5_walk(void *request, Text *records) {
    const Hdf5Request *given = request;
    hdf5_library_start(given->context, &given->library);
    read_tree(&(Walk){.context = given->context,
                      .library = &given->library,
                      .image = given->image,
                      .unwanted = given->unwanted,
                      .records = records,
                      .links_left = given->image.size / LEAST_BYTES_A_LINK});
}
