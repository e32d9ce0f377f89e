// The conditions on free sizes under which an export holds. Where one is broken, Python would have
// taken another path than the one that was traced, so the converted model must not answer.
#include "formats/pytorch/program.h"

void pytorch_require_size(Reader *reader, Dim size, Interval range, const char *text) {
    if (!dim_is_known(size))
        PUSH(reader->archive.model.context->arena, reader->conditions,
             (SizeCondition){size, range, text});
}

// The builder would decide a comparison of integer sizes by the very ranges that are to be tested.
static Value *build_holds(Builder *builder, const SizeCondition *condition) {
    Value *size =
        build_cast(builder, build_size(builder, ELEMENT_INT32, condition->size), ELEMENT_FLOAT32);
    Value *holds = build_with_scalar(builder, OP_GREATER_EQUAL, size, (double)condition->range.low);
    return condition->range.high == INT64_MAX
               ? holds
               : BUILD(builder, OP_AND, holds,
                       build_with_scalar(builder, OP_LESS_EQUAL, size,
                                         (double)condition->range.high));
}

void pytorch_test_conditions(Builder *builder, const Reader *reader, Values outputs) {
    Context *context = builder->context;
    if (!reader->conditions.count || !outputs.count)
        return;
    Value *holds = NULL;
    Strings texts = {0};
    for (size_t i = 0; i < reader->conditions.count; i++) {
        Value *one = build_holds(builder, &reader->conditions.items[i]);
        holds = holds ? BUILD(builder, OP_AND, holds, one) : one;
        PUSH(context->arena, texts, reader->conditions.items[i].text);
    }
    enum { MOST_NAMED = 3 };
    const char *message = string_format(
        context->arena, "the export holds only for sizes where %s%s",
        string_join(context->arena, texts.items, MINIMUM(texts.count, (size_t)MOST_NAMED)),
        texts.count > MOST_NAMED ? ", and more" : "");
    notice(context, "%s; at others the model fails", message);
    // A target that can't fail gives NaN, which takes a real output to show.
    Value **carrier = outputs.items;
    for (size_t i = outputs.count; i-- > 0;)
        carrier = element_is_float(outputs.items[i]->type.element) ? &outputs.items[i] : carrier;
    Element element = (*carrier)->type.element;
    *carrier =
        element_is_float(element)
            ? BUILD(builder, OP_MULTIPLY, *carrier,
                    build_one_or_failure(builder, holds, element, message))
            : BUILD(builder, OP_SELECT, build_one_or_failure(builder, holds, ELEMENT_BOOL, message),
                    *carrier, build_scalar_like(builder, *carrier, 0));
}
