#include "base/namer.h"

Namer namer_create(Arena *arena) {
    return (Namer){{arena}, {arena}, .arena = arena, .separator = "_"};
}

bool namer_is_free(const Namer *namer, const char *name) {
    return !map_get(&namer->taken, name) &&
           !(namer->is_reserved && namer->is_reserved(namer->user, name));
}

// No number is tried twice behind one stem, so that asking for one name many times takes linear
// time.
const char *namer_take_numbered(Namer *namer, const char *stem, size_t first) {
    size_t *number = map_get(&namer->numbers, stem);
    if (!number) {
        number = NEW(namer->numbers.arena, size_t);
        map_put(&namer->numbers, stem, number);
    }
    const char *name;
    do {
        namer->last_number = *number = MAXIMUM(*number + 1, first);
        name = string_format(namer->arena, "%s%s%zu", stem, namer->separator, *number);
    } while (!namer_is_free(namer, name));
    map_put(&namer->taken, name, name);
    return name;
}

const char *namer_take_from(Namer *namer, const char *wanted, size_t first) {
    if (!namer_is_free(namer, wanted))
        return namer_take_numbered(namer, wanted, first);
    map_put(&namer->taken, wanted, wanted);
    return wanted;
}

const char *namer_take(Namer *namer, const char *wanted) {
    return namer_take_from(namer, wanted, 1);
}
