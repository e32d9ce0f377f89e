#include "support/fuzzing.h"
#include "wire/flex.h"

FUZZ(context, input) {
    Flex root = flex_decode(context->arena, input);
    flex_find(&root, "key");
    flex_decode(context->arena, flex_encode(context->arena, &root));
}
