// A model of several files as one fuzz input:
//
//     aNAME --flag=value ...      a letter for the route, the model's first file, and flags
//     CONTENT
//     @@@ OTHER/NAME              any number of further files
//     CONTENT
//
// The model is the first file, or the outermost folder in its name. A folder NAME.pt2 is zipped.
#pragma once

#include "base/text.h"

#include <string.h>

#define BUNDLE_MARK "\n@@@ "

enum { MOST_BUNDLED_FILES = 16 };

typedef struct {
    Bytes heading, content;
} BundledFile;

// Returns how many files there are.
static inline size_t bundle_split(Bytes input, BundledFile files[MOST_BUNDLED_FILES]) {
    const uint8_t *at = input.data + (input.size > 0), *end = input.data + input.size;
    size_t count = 0;
    while (at && count < MOST_BUNDLED_FILES) {
        const uint8_t *newline = memchr(at, '\n', (size_t)(end - at));
        if (!newline)
            break;
        const uint8_t *content = newline + 1;
        const uint8_t *mark =
            memmem(content, (size_t)(end - content), BUNDLE_MARK, strlen(BUNDLE_MARK));
        files[count++] = (BundledFile){{at, (size_t)(newline - at)},
                                       {content, (size_t)((mark ? mark : end) - content)}};
        at = mark ? mark + strlen(BUNDLE_MARK) : NULL;
    }
    return count;
}
