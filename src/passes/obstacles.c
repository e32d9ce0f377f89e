#include "passes/obstacles.h"

#include <string.h>

void obstacles_add(Context *context, Obstacles *obstacles, const char *reason, const char *advice,
                   const char *layer) {
    Arena *arena = obstacles->by_reason.arena = context->arena;
    Obstacle *obstacle = map_get(&obstacles->by_reason, reason);
    if (!obstacle) {
        obstacle = NEW(arena, Obstacle);
        *obstacle = (Obstacle){string_copy(arena, reason), advice, .has_layer = {.arena = arena}};
        map_put(&obstacles->by_reason, obstacle->reason, obstacle);
        PUSH(arena, obstacles->list, obstacle);
    }
    if (map_get(&obstacle->has_layer, layer))
        return;
    layer = string_copy(arena, layer);
    map_put(&obstacle->has_layer, layer, obstacle);
    PUSH(arena, obstacle->layers, layer);
}

// With at most `most` layers for each reason.
static void append_obstacles(Text *text, const Obstacles *obstacles, size_t most) {
    for (size_t i = 0; i < obstacles->list.count; i++) {
        const Obstacle *obstacle = obstacles->list.items[i];
        size_t count = obstacle->layers.count;
        text_format(text, "\n  %s", obstacle->reason);
        if (obstacle->advice)
            text_format(text, "; try %s", obstacle->advice);
        text_append(text, "\n    ");
        for (size_t j = 0; j < MINIMUM(count, most); j++)
            text_format(text, "%s'%.200s'", j ? ", " : "", obstacle->layers.items[j]);
        if (count > most)
            text_format(text, " and %zu more", count - most);
    }
}

const char *obstacles_text(Context *context, const Obstacles *obstacles, size_t room) {
    Text text = {.arena = context->arena};
    size_t most = 0;
    for (size_t i = 0; i < obstacles->list.count; i++)
        most = MAXIMUM(most, obstacles->list.items[i]->layers.count);
    append_obstacles(&text, obstacles, most);
    while (text.size > room && most > 1) {
        most = most * 3 / 4;
        text.size = 0;
        append_obstacles(&text, obstacles, most);
    }
    return text_string(&text);
}
