#include "passes/pattern.h"

#include "passes/legalize/target.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

// Where the alternative that begins at `at` ends: at a bar, a comma, a closing bracket or the end.
static const char *end_of_alternative(const char *at) {
    for (int depth = 0; *at && (depth || !strchr("|,)", *at)); at++)
        depth += (*at == '(') - (*at == ')');
    return at;
}

// Where the next operand's pattern begins, or NULL after the last.
static const char *next_operand(const char *at) {
    while (*(at = end_of_alternative(at)) == '|')
        at++;
    return *at == ',' ? at + 1 : NULL;
}

static bool is_one_number(const Value *value) {
    return value->constant && tensor_count(value->constant) == 1 && !value->type.quantization;
}

// Whether the node is what the name at the start of `text` stands for.
static bool is_named(const Node *node, const char *text, PatternMatch *match) {
    static const char *const reductions[] = {
        [REDUCTION_SUM] = "Sum", [REDUCTION_MEAN] = "Mean", [REDUCTION_MAXIMUM] = "Peak"};
    const Attributes *with = node->attributes;
    const char *name = operators[node->op].name;
    if (node->op == OP_CLIP && with->low == 0 && with->high == INFINITY)
        name = "Relu";
    if (node->op == OP_REDUCE && with->reduction < COUNT_OF(reductions) && with->keep_dims &&
        (!match->axes || match->axes == with->axes)) {
        name = reductions[with->reduction];
        match->axes = with->axes;
    }
    return name && string_starts_with(text, name) && text[strlen(name)] == '(';
}

// A single number with many axes would shift those of what it is combined with.
static bool keeps_rank(const Node *node) {
    int rank = 0;
    FOR_EACH_OPERAND (operand, node)
        rank = is_one_number(operand) ? rank : MAXIMUM(rank, value_rank(operand));
    return !operator_has(node->op, ELEMENTWISE) || rank == value_rank(node_output(node));
}

static bool node_matches(const Node *node, const char *text, PatternMatch *match) {
    if (!node || !is_named(node, text, match) || node_is_quantized(node) || !keeps_rank(node))
        return false;
    for (int swaps = 0; swaps <= operator_has(node->op, COMMUTES); swaps++) {
        PatternMatch trial = *match;
        const char *operand = strchr(text, '(') + 1;
        for (int i = 0; operand && pattern_matches(node_input(node, i ^ swaps), operand, &trial);
             i++)
            operand = next_operand(operand);
        if (!operand) {
            *match = trial;
            return true;
        }
    }
    return false;
}

// It may change `match` even if it fails.
static bool alternative_matches(const Value *value, const char *text, PatternMatch *match) {
    text += strspn(text, " ");
    if (*text == '(')
        return pattern_matches(value, text + 1, match);
    if (isupper((unsigned char)*text))
        return node_matches(value->producer, text, match);
    if (islower((unsigned char)*text)) {
        Value **bound = &BOUND(*match, *text);
        if (*bound && *bound != value)
            return false;
        *bound = (Value *)value;
        return text[1] != '=' || alternative_matches(value, text + 2, match);
    }
    if (!is_one_number(value))
        return false;
    double real = tensor_real(value->constant, 0);
    if (*text == '#')
        NUMBER(*match, text[1]) = real;
    return *text == '#' || real == *text - '0';
}

bool pattern_matches(const Value *value, const char *pattern, PatternMatch *match) {
    for (const char *text = pattern; value; text++) {
        PatternMatch trial = *match;
        if (alternative_matches(value, text, &trial)) {
            *match = trial;
            return true;
        }
        text = end_of_alternative(text);
        if (*text != '|')
            break;
    }
    return false;
}
