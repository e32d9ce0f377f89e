#include "base/tally.h"

#include "base/text.h"

void tally_add(Context *context, Tally *tally, const char *kind, const char *example) {
    tally->by_kind.arena = context->arena;
    TallyEntry *entry = map_get(&tally->by_kind, kind);
    if (!entry) {
        entry = NEW(context->arena, TallyEntry);
        entry->kind = string_copy(context->arena, kind);
        entry->example = string_copy(context->arena, example ? example : "");
        map_put(&tally->by_kind, kind, entry);
        PUSH(context->arena, tally->entries, entry);
    }
    entry->count++;
}

const char *tally_text(Context *context, const Tally *tally) {
    Text text = {.arena = context->arena};
    for (size_t i = 0; i < tally->entries.count; i++) {
        const TallyEntry *entry = tally->entries.items[i];
        if (text.size > MESSAGE_CAPACITY * 3 / 4) {
            text_format(&text, "\n  and %zu more kinds", tally->entries.count - i);
            break;
        }
        if (entry->count == 1)
            text_format(&text, "\n  %.200s: 1 node, '%.200s'", entry->kind, entry->example);
        else
            text_format(&text, "\n  %.200s: %d nodes, such as '%.200s'", entry->kind, entry->count,
                        entry->example);
    }
    return text_string(&text);
}
