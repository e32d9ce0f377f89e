// The conditions on free sizes under which an export holds. Where one is broken, Python would have
// taken another path than the one that was traced, so the converted model must not answer.
#include "formats/pytorch/read/interface.h"

#include <string.h>

// A known size has been tested already.
static void require_size(Reader *reader, Dim size, Interval range, const char *text) {
    if (!dim_is_known(size))
        PUSH(reader->archive.model.context->arena, reader->conditions,
             (SizeCondition){size, range, text});
}

// Guards are the conditions on sizes under which Python took the path that was traced.
static void check_guards(Interface *interface) {
    Context *context = interface->reading->context;
    Json guards = json_find(interface->model, "guards_code");
    for (size_t i = 0; i < json_count(guards); i++) {
        const char *guard = json_string(json_at(guards, i));
        Dim holds;
        bool is_read =
            pytorch_evaluate(context, guard, &interface->symbols, &interface->inputs, &holds);
        guard = pytorch_guard_in_words(context, guard);
        REQUIRE(context, !is_read || !dim_is(holds, 0),
                "the export holds only where %s, which these sizes break; " EXPORT_AGAIN, guard);
        REQUIRE(context, is_read || interface->reading->shapes.count,
                "the export holds only where %s, which nnferry can't test; give --shape sizes "
                "where it does",
                guard);
        if (!is_read)
            notice(context, "the export holds only where %s, which --shape is trusted to meet",
                   guard);
        else if (!dim_at_most(context, dim_of(1), holds))
            require_size(interface->reader, holds, (Interval){1, INT64_MAX}, guard);
    }
}

// An export may turn a guard into an assertion in the graph. One about the data has symbols that
// no input has, and can't be read here.
static void require_assertions(Interface *interface) {
    Context *context = interface->reading->context;
    Json graph = json_get(json_get(interface->model, "graph_module"), "graph"),
         nodes = json_find(graph, "nodes");
    for (size_t i = 0; i < json_count(nodes); i++) {
        Json node = json_at(nodes, i), inputs = json_find(node, "inputs");
        if (!strstr(json_string_or(json_find(node, "target"), ""), "._assert_scalar.") ||
            !json_count(inputs))
            continue;
        Json operand = json_find(json_find(json_at(inputs, 0), "arg"), "as_sym_bool");
        const char *name = json_string_or(json_find(operand, "as_name"), "");
        const char *expression =
            pytorch_expression_of(json_find(json_find(graph, "sym_bool_values"), name));
        Dim holds;
        if (!expression ||
            !pytorch_evaluate(context, expression, &interface->symbols, NULL, &holds))
            continue;
        const char *text = pytorch_expression_in_words(interface, expression);
        REQUIRE(context, !dim_is(holds, 0),
                "the export holds only where %s, which these sizes break; " EXPORT_AGAIN, text);
        require_size(interface->reader, holds, (Interval){1, INT64_MAX}, text);
    }
}

// A symbol stands for the first axis that has it, whatever --shape or --set has made of that.
static void adopt_sizes(Interface *interface, const char *name) {
    Map *seen = &interface->places;
    const Value *input = map_get(&interface->inputs, name);
    Json sizes = json_find(json_find(interface->descriptions, name), "sizes");
    for (int i = 0; i < (int)json_count(sizes); i++) {
        const char *symbol = pytorch_symbol_of(json_at(sizes, (size_t)i));
        if (!symbol || map_get(seen, symbol))
            continue;
        map_put(seen, symbol, string_format(seen->arena, "%s.shape[%d]", name, i));
        *(Dim *)map_get(&interface->symbols, symbol) = value_dim(input, i);
    }
}

// A symbol must lie in its range, and a size that follows from symbols must do so.
static void require_sizes(Interface *interface, const char *name, Map *seen) {
    Context *context = interface->reading->context;
    const Value *input = map_get(&interface->inputs, name);
    Json sizes = json_find(json_find(interface->descriptions, name), "sizes");
    for (int i = 0; i < (int)json_count(sizes); i++) {
        const char *expression = pytorch_expression_of(json_at(sizes, (size_t)i));
        const char *symbol = pytorch_symbol_of(json_at(sizes, (size_t)i));
        const char *place = string_format(context->arena, "%s.shape[%d]", name, i);
        Dim size = value_dim(input, i), wanted;
        if (!expression ||
            !pytorch_evaluate(context, expression, &interface->symbols, NULL, &wanted))
            continue;
        Dim gap = dim_subtract(context, size, wanted);
        const char *equation = string_format(context->arena, "%s is %s", place,
                                             pytorch_expression_in_words(interface, expression));
        REQUIRE(context, !dim_is_known(gap) || dim_is(gap, 0),
                "the export holds only where %s; " EXPORT_AGAIN, equation);
        require_size(interface->reader, gap, (Interval){0, 0}, equation);
        Interval range = symbol ? pytorch_range_of(interface, symbol) : ANY_SIZE;
        if ((!range.low && range.high == INT64_MAX) || map_get(seen, symbol))
            continue;
        map_put(seen, symbol, seen);
        require_size(
            interface->reader, size, range,
            range.high == INT64_MAX
                ? string_format(context->arena, "%s is at least %lld", place, (long long)range.low)
                : string_format(context->arena, "%s is from %lld to %lld", place,
                                (long long)range.low, (long long)range.high));
    }
}

void pytorch_find_conditions(Interface *interface, Strings names) {
    Context *context = interface->reading->context;
    Map seen = interface->places = (Map){context->arena};
    for (size_t i = 0; i < names.count; i++)
        adopt_sizes(interface, names.items[i]);
    for (size_t i = 0; i < names.count; i++)
        require_sizes(interface, names.items[i], &seen);
    check_guards(interface);
    require_assertions(interface);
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
