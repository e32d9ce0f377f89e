// As FIPS 180-4 defines it.
#include "wire/sha256.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { BLOCK_BYTES = 64, ROUNDS = 64, WORDS = 8 };

typedef struct {
    uint32_t words[WORDS], constants[ROUNDS];
} Digest;

static uint32_t fraction_of(double root) {
    return (uint32_t)ldexp(root - floor(root), 32);
}

// The constants are the fractions of the square and cube roots of the first primes.
static Digest first_digest(void) {
    Digest digest;
    for (int found = 0, number = 2; found < ROUNDS; number++) {
        int divisor = 2;
        while (number % divisor)
            divisor++;
        if (divisor < number)
            continue;
        if (found < WORDS)
            digest.words[found] = fraction_of(sqrt(number));
        digest.constants[found++] = fraction_of(cbrt(number));
    }
    return digest;
}

static uint32_t rotated(uint32_t word, int bits) {
    return word >> bits | word << (32 - bits);
}

static void add_block(Digest *digest, const uint8_t *block) {
    uint32_t schedule[ROUNDS], state[WORDS];
    for (int i = 0; i < BLOCK_BYTES / 4; i++, block += 4)
        schedule[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 |
                      (uint32_t)block[2] << 8 | block[3];
    for (int i = BLOCK_BYTES / 4; i < ROUNDS; i++) {
        uint32_t far = schedule[i - 15], near = schedule[i - 2];
        schedule[i] = schedule[i - 16] + (rotated(far, 7) ^ rotated(far, 18) ^ far >> 3) +
                      schedule[i - 7] + (rotated(near, 17) ^ rotated(near, 19) ^ near >> 10);
    }
    memcpy(state, digest->words, sizeof state);
    // Rather than move all words along in each round, this moves where they begin.
#define WORD(place) state[((place)-round) & (WORDS - 1)]
#pragma GCC unroll 64
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t a = WORD(0), e = WORD(4);
        uint32_t sum = WORD(7) + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) +
                       ((e & WORD(5)) ^ (~e & WORD(6))) + digest->constants[round] +
                       schedule[round];
        WORD(3) += sum;
        WORD(7) = sum + (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) +
                  ((a & WORD(1)) | (WORD(2) & (a | WORD(1))));
    }
#undef WORD
    for (int i = 0; i < WORDS; i++)
        digest->words[i] += state[i];
}

const char *sha256_text(Arena *arena, Bytes bytes) {
    Digest digest = first_digest();
    size_t rest = bytes.size % BLOCK_BYTES, whole = bytes.size - rest;
    for (size_t at = 0; at < whole; at += BLOCK_BYTES)
        add_block(&digest, bytes.data + at);
    // A one follows the last bit, and the number of bits ends the last block.
    uint8_t tail[2 * BLOCK_BYTES] = {0};
    size_t tail_size = rest < BLOCK_BYTES - 8 ? BLOCK_BYTES : 2 * BLOCK_BYTES;
    if (rest)
        memcpy(tail, bytes.data + whole, rest);
    tail[rest] = 0x80;
    for (size_t i = 0; i < 8; i++)
        tail[tail_size - 1 - i] = (uint8_t)((uint64_t)bytes.size * 8 >> 8 * i);
    for (size_t at = 0; at < tail_size; at += BLOCK_BYTES)
        add_block(&digest, tail + at);
    Text text = {.arena = arena};
    for (int i = 0; i < WORDS; i++)
        text_format(&text, "%08" PRIx32, digest.words[i]);
    return text_string(&text);
}
