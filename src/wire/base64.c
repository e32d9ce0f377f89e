#include "wire/base64.h"

#include <string.h>

Bytes base64_decode(Arena *arena, const char *encoded) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t length = strcspn(encoded, "="), size = 0;
    uint8_t *bytes = NEW_ARRAY(arena, uint8_t, length);
    uint32_t bits = 0;
    for (size_t i = 0, count = 0; i < length; i++) {
        const char *digit = strchr(digits, encoded[i] == '-'   ? '+'
                                           : encoded[i] == '_' ? '/'
                                                               : encoded[i]);
        REQUIRE(arena_context(arena), digit, "'%.40s' should be base64", encoded);
        bits = bits << 6 | (uint32_t)(digit - digits);
        count += 6;
        if (count >= 8) {
            count -= 8;
            bytes[size++] = (uint8_t)(bits >> count);
        }
    }
    return (Bytes){bytes, size};
}
