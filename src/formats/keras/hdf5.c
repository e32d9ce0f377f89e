#include "formats/keras/hdf5.h"

#include "formats/keras/hdf5_library.h"

#include <string.h>

enum { MOST_DEPTH = 100, MOST_OPEN = MOST_DEPTH + 16, LEAST_BYTES_A_LINK = 8, BEST_DEFLATE = 1100 };

typedef struct {
    Context *context;
    const Hdf5Library *library;
    Bytes image;
    const char *const *unwanted;
    Hdf5Object *root;
    size_t links_left; // links may form cycles, and a file has room for only so many
    Hdf5Id open[MOST_OPEN];
    int open_count;
} Walk;

static _Noreturn void fail_damaged(const Walk *walk, const char *path) {
    fail(walk->context, "the HDF5 data is damaged or cut short%s%s", *path ? " at " : "", path);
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
    (void)owner, (void)info;
    Listing *listing = user;
    return list_name(listing, &listing->names, name);
}

static int list_link(Hdf5Id owner, const char *name, const void *info, void *user) {
    (void)owner;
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

// NULL unless the attribute holds strings, of fixed or variable length.
static const Strings *read_strings(Walk *walk, Hdf5Id attribute, const char *path) {
    const Hdf5Library *library = walk->library;
    Arena *arena = walk->context->arena;
    Hdf5Id type = opened(walk, library->H5Aget_type(attribute), path);
    if (library->H5Tget_class(type) != HDF5_STRING)
        return NULL;
    Hdf5Id space = opened(walk, library->H5Aget_space(attribute), path);
    size_t count = (size_t)library->H5Sget_simple_extent_npoints(space);
    bool is_variable = library->H5Tis_variable_str(type) > 0;
    size_t size = is_variable ? sizeof(char *) : library->H5Tget_size(type);
    if (!size || count > walk->image.size / size)
        fail_damaged(walk, path);
    void *stored = arena_allocate(arena, count, size);
    if (count && library->H5Aread(attribute, type, stored) < 0)
        fail_damaged(walk, path);

    Strings *strings = NEW(arena, Strings);
    for (size_t i = 0; i < count; i++) {
        char *owned = is_variable ? ((char **)stored)[i] : NULL;
        Bytes bytes = is_variable ? bytes_of_string(owned ? owned : "")
                                  : (Bytes){(const uint8_t *)stored + i * size, size};
        const char *string = string_from_bytes(arena, bytes);
        library->H5free_memory(owned);
        PUSH(arena, *strings, string);
    }
    return strings;
}

static void read_attributes(Walk *walk, Hdf5Id id, Hdf5Object *object) {
    Strings names = list_names(walk, id, object->path, false).names;
    int mark = walk->open_count;
    for (size_t i = 0; i < names.count; i++) {
        Hdf5Id attribute =
            opened(walk, walk->library->H5Aopen(id, names.items[i], HDF5_DEFAULT), object->path);
        map_put(&object->attributes, names.items[i], read_strings(walk, attribute, object->path));
        close_since(walk, mark);
    }
}

static Element element_of(const Hdf5Library *library, Hdf5Id type, const Hdf5Object *object) {
    static const struct {
        Element element;
        size_t exponent_bias;
    } floats[] = {{ELEMENT_FLOAT32, 127},
                  {ELEMENT_FLOAT16, 15},
                  {ELEMENT_BFLOAT16, 127},
                  {ELEMENT_FLOAT64, 1023}};
    int kind = library->H5Tget_class(type);
    size_t size = library->H5Tget_size(type);
    if (kind == HDF5_OPAQUE && size == 2 && string_equal(hdf5_string(object, "dtype"), "bfloat16"))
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

// Sets the object's tensor, or returns its problem.
static const char *read_dataset(Walk *walk, Hdf5Id id, Hdf5Object *object) {
    const Hdf5Library *library = walk->library;
    Context *context = walk->context;
    Hdf5Id storage = opened(walk, library->H5Dget_create_plist(id), object->path);
    int layout = library->H5Pget_layout(storage);
    if (layout == HDF5_VIRTUAL || library->H5Pget_external_count(storage) != 0)
        return "it is stored in another file, which is never opened";
    Hdf5Id type = opened(walk, library->H5Dget_type(id), object->path);
    Element element = element_of(library, type, object);
    if (!element)
        return "it does not hold plain numbers";

    Hdf5Id space = opened(walk, library->H5Dget_space(id), object->path);
    int rank = library->H5Sget_simple_extent_ndims(space);
    int64_t sizes[MAX_RANK];
    if (rank < 0 || rank > MAX_RANK ||
        library->H5Sget_simple_extent_dims(space, (uint64_t *)sizes, NULL) < 0)
        fail_damaged(walk, object->path);
    uint64_t size = (uint64_t)element_count_checked(context, rank, sizes) * element_size(element);
    // The library would make up zeroes for what was never written.
    if (size > MINIMUM(library->H5Dget_storage_size(id), walk->image.size) * BEST_DEFLATE)
        return "its numbers were never written";

    bool is_swapped = library->H5Tget_class(type) != HDF5_OPAQUE &&
                      library->H5Tget_order(type) != HDF5_LITTLE_ENDIAN;
    if (layout == HDF5_CONTIGUOUS && size && !is_swapped) {
        Bytes bytes =
            bytes_slice(context, walk->image, library->H5Dget_offset(id), size, object->path);
        object->tensor = tensor_borrow(context, element, rank, sizes, bytes);
        return NULL;
    }
    if (is_swapped) {
        type = opened(walk, library->H5Tcopy(type), object->path);
        library->H5Tset_order(type, HDF5_LITTLE_ENDIAN);
    }
    void *data = arena_allocate(context->arena, size, 1);
    if (library->H5Dread(id, type, HDF5_DEFAULT, HDF5_DEFAULT, HDF5_DEFAULT, data) < 0)
        return "it is damaged, or packed by a filter that is not built into libhdf5";
    object->tensor = tensor_borrow(context, element, rank, sizes, (Bytes){data, size});
    return NULL;
}

static Hdf5Object *object_create(Arena *arena, const char *path) {
    Hdf5Object *object = NEW(arena, Hdf5Object);
    *object = (Hdf5Object){.path = path,
                           .members = {.arena = arena},
                           .attributes = {.arena = arena},
                           .problem = "it is not a dataset"};
    return object;
}

// The member called `name`. A file from Windows may have backslashes where it means subgroups.
static Hdf5Object *add_member(Walk *walk, Hdf5Object *group, const char *name) {
    Arena *arena = walk->context->arena;
    Strings steps = string_split(arena, name, '\\');
    if (!walk->links_left-- || steps.count > MOST_DEPTH)
        fail_damaged(walk, group->path);
    for (size_t i = 0; i < steps.count; i++) {
        const char *step = steps.items[i];
        void **slot = map_slot(&group->members, bytes_of_string(step));
        if (!*slot) {
            *slot = object_create(
                arena, *group->path ? string_format(arena, "%s/%s", group->path, step) : step);
            PUSH(arena, group->member_names, step);
        }
        group = *slot;
    }
    return group;
}

static void read_object(Walk *walk, Hdf5Id parent, const char *name, Hdf5Object *object) {
    const Hdf5Library *library = walk->library;
    int mark = walk->open_count;
    REQUIRE(walk->context, mark < MOST_DEPTH, "the HDF5 groups are nested too deeply");
    Hdf5Id id = opened(walk, library->H5Oopen(parent, name, HDF5_DEFAULT), object->path);
    read_attributes(walk, id, object);
    if (library->H5Iget_type(id) == HDF5_DATASET)
        object->problem = read_dataset(walk, id, object);
    if (library->H5Iget_type(id) == HDF5_GROUP) {
        Listing listing = list_names(walk, id, object->path, true);
        for (size_t i = 0; i < listing.soft_links.count; i++)
            add_member(walk, object, listing.soft_links.items[i])->problem =
                "it is a link to another place, which is never followed";
        for (size_t i = 0; i < listing.names.count; i++) {
            const char *member = listing.names.items[i];
            // A slash would make a path of the name, which could lead through any link.
            if (strchr(member, '/'))
                fail_damaged(walk, object->path);
            if (object != walk->root || string_index(walk->unwanted, member) < 0)
                read_object(walk, id, member, add_member(walk, object, member));
        }
    }
    close_since(walk, mark);
}

// With these the library's every "copy" of the image is the image itself, which it only reads.
static void *image_allocate(size_t size, int occasion, void *image) {
    (void)size, (void)occasion;
    return image;
}

static void *image_copy(void *target, const void *source, size_t size, int occasion, void *image) {
    (void)size, (void)occasion;
    return target == image && source == image ? target : NULL;
}

static void *image_reallocate(void *old, size_t size, int occasion, void *image) {
    (void)old, (void)size, (void)occasion, (void)image;
    return NULL;
}

static int image_release(void *old, int occasion, void *image) {
    (void)old, (void)occasion, (void)image;
    return 0;
}

static void *image_share(void *image) {
    return image;
}

static int image_unshare(void *image) {
    (void)image;
    return 0;
}

static void read_tree(void *argument) {
    Walk *walk = argument;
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
    // The library insists on a name that no file has. The image's address keeps it unlike that of
    // any image that a failure has left open.
    const char *name =
        string_format(walk->context->arena, "/dev/null/%p", (const void *)walk->image.data);
    read_object(walk, opened(walk, library->H5Fopen(name, HDF5_READ_ONLY, access), ""), "/",
                walk->root);
}

static void read_and_close(const Hdf5Library *library, void *argument) {
    Walk *walk = argument;
    walk->library = library;
    bool has_finished = context_guard(walk->context, read_tree, walk);
    close_since(walk, 0);
    if (!has_finished)
        fail_again(walk->context);
}

bool hdf5_has_signature(Bytes image) {
    return bytes_start_with(image, "\x89HDF\r\n\x1a\n");
}

const Hdf5Object *hdf5_read(Context *context, Bytes image, const char *const *unwanted) {
    REQUIRE(context, hdf5_has_signature(image), "the weights are not an HDF5 file");
    Walk walk = {.context = context,
                 .image = image,
                 .unwanted = unwanted,
                 .root = object_create(context->arena, ""),
                 .links_left = image.size / LEAST_BYTES_A_LINK};
    hdf5_with_library(context, read_and_close, &walk);
    return walk.root;
}

const Hdf5Object *hdf5_find(const Hdf5Object *group, const char *path) {
    while (group && *path) {
        size_t size = strcspn(path, "/\\");
        if (size)
            group = map_find(&group->members, (Bytes){(const uint8_t *)path, size});
        path += size + (path[size] != 0);
    }
    return group;
}

const Strings *hdf5_strings(const Hdf5Object *object, const char *attribute) {
    return object ? map_get(&object->attributes, attribute) : NULL;
}

const char *hdf5_string(const Hdf5Object *object, const char *attribute) {
    const Strings *strings = hdf5_strings(object, attribute);
    return strings && strings->count == 1 ? strings->items[0] : NULL;
}
