#include "passes/legalize/obstacles.h"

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

static void append_obstacle(Text *text, const Obstacle *obstacle, size_t most) {
    size_t count = obstacle->layers.count;
    text_format(text, "%s: ", obstacle->reason);
    for (size_t i = 0; i < MINIMUM(count, most); i++)
        text_format(text, "%s'%.200s'", i ? ", " : "", obstacle->layers.items[i]);
    if (count > most)
        text_format(text, " and %zu more", count - most);
    if (obstacle->advice)
        text_format(text, "; try %s", obstacle->advice);
}

const char *obstacle_text(Context *context, const Obstacle *obstacle, size_t most) {
    Text text = {.arena = context->arena};
    append_obstacle(&text, obstacle, most);
    return text_string(&text);
}

const char *obstacles_text(Context *context, const Obstacles *obstacles, size_t room) {
    Text text = {.arena = context->arena};
    size_t most = 0;
    for (size_t i = 0; i < obstacles->list.count; i++)
        most = MAXIMUM(most, obstacles->list.items[i]->layers.count);
    do {
        text.size = 0;
        for (size_t i = 0; i < obstacles->list.count; i++) {
            text_append(&text, "\n  ");
            append_obstacle(&text, obstacles->list.items[i], most);
        }
        most = most * 3 / 4;
    } while (text.size > room && most);
    return text_string(&text);
}
