#include "ir/operator.h"

const OperatorInfo operators[OP_COUNT] = {
#define HAS(name) ATTRIBUTE_##name
#define OPERATOR(constant, name, fewest, most, rule, traits, ...)                                  \
    {name, fewest, most, traits, {__VA_ARGS__}},
#include "ir/operators.def"
#undef OPERATOR
};

Operator operator_named(const char *name) {
    int op = 0;
    while (op < OP_COUNT && !string_equal(operators[op].name, name))
        op++;
    return (Operator)op;
}

bool operator_takes(Operator op, Attribute attribute) {
    const Attribute *list = operators[op].attributes;
    while (*list && *list != attribute)
        list++;
    return *list;
}
