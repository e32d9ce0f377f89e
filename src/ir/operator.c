#include "ir/operator.h"

const OperatorInfo operators[OP_COUNT] = {
#define OPERATOR(constant, name, fewest, most, rule, traits, attributes)                           \
    {name, fewest, most, traits, attributes},
#include "ir/operators.def"
#undef OPERATOR
};

Operator operator_named(const char *name) {
    int op = 0;
    while (op < OP_COUNT && !string_equal(operators[op].name, name))
        op++;
    return (Operator)op;
}
