// The expressions with which Reshape, Crop and Interp compute sizes, as in "-1,*(0h,2),+(1c,1)".
//
// Every function comes before its operands, so the words are evaluated from the last one back, and
// the brackets say nothing. `0h` is the height of input 0.
#include "formats/ncnn/read/reader.h"

#include <math.h>
#include <string.h>

// dim / divisor. Fractions keep a free size exact where ncnn computes with floats.
typedef struct {
    Dim dim;
    int64_t divisor;
} Fraction;

enum { LONGEST_EXPRESSION = 255, FINEST_FRACTION = 1 << 16 };

typedef struct {
    Import *import;
    Fraction stack[LONGEST_EXPRESSION];
    int count;
} Machine;

static Fraction pop(Machine *machine, const char *function) {
    REQUIRE(machine->import->context, machine->count, "in its expression, '%s' lacks an operand",
            function);
    return machine->stack[--machine->count];
}

static Dim times(Context *context, Dim dim, int64_t factor) {
    return dim_multiply(context, dim, dim_checked(context, factor));
}

static Fraction quotient(Context *context, Fraction a, Fraction b) {
    int64_t divisor = dim_required(context, b.dim, "a divisor in its expression");
    REQUIRE(context, divisor > 0, "its expression divides by a number that isn't positive");
    return (Fraction){times(context, a.dim, b.divisor),
                      checked_multiply(context, a.divisor, divisor)};
}

// `function` is "floor", "ceil" or "trunc".
static Dim whole_part(Context *context, Fraction x, const char *function) {
    Dim divisor = dim_checked(context, x.divisor);
    bool is_negative = dim_at_most(context, x.dim, dim_of(-1));
    bool rounds_up = *function == 'c' || (*function == 't' && is_negative);
    return (rounds_up ? dim_ceil_divide : dim_floor_divide)(context, x.dim, divisor);
}

static Fraction combine(Machine *machine, const char *word) {
    Context *context = machine->import->context;
    Fraction a = pop(machine, word), b = pop(machine, word);
    if (string_equal(word, "/"))
        return quotient(context, a, b);
    int64_t divisor = checked_multiply(context, a.divisor, b.divisor);
    if (string_equal(word, "//"))
        return (Fraction){
            whole_part(context, quotient(context, a, b), divisor == 1 ? "trunc" : "floor"), 1};
    if (*word == '*')
        return (Fraction){dim_multiply(context, a.dim, b.dim), divisor};
    DimKind kind = *word != 'm' ? DIM_ADD : word[1] == 'a' ? DIM_MAXIMUM : DIM_MINIMUM;
    return (Fraction){dim_combine(context, kind, times(context, a.dim, b.divisor),
                                  times(context, b.dim, *word == '-' ? -a.divisor : a.divisor)),
                      divisor};
}

// A float that is no simple fraction would round in ncnn's float32, and so is refused.
static Fraction number(Context *context, const char *word) {
    double real = 0;
    REQUIRE(context, string_to_real(word, &real), "nnferry doesn't know '%s' in its expression",
            word);
    int64_t divisor = 1;
    while (divisor < FINEST_FRACTION && real != floor(real)) {
        real *= 2;
        divisor *= 2;
    }
    REQUIRE(context, real == floor(real) && fabs(real) <= INT32_MAX,
            "nnferry can't compute exactly with the number %s in its expression", word);
    return (Fraction){dim_of((int64_t)real), divisor};
}

static Fraction evaluate(Machine *machine, const char *word) {
    Context *context = machine->import->context;
    if (string_index((const char *[]){"+", "-", "*", "/", "//", "max", "min", NULL}, word) >= 0)
        return combine(machine, word);
    if (string_index((const char *[]){"floor", "ceil", "trunc", NULL}, word) >= 0)
        return (Fraction){whole_part(context, pop(machine, word), word), 1};
    if (string_equal(word, "neg")) {
        Fraction x = pop(machine, word);
        return (Fraction){times(context, x.dim, -1), x.divisor};
    }
    if (strlen(word) == 2 && strchr("0123456789", word[0]) && strchr("whdc", word[1]))
        return (Fraction){ncnn_size(import_input(machine->import, word[0] - '0'), word[1]), 1};
    return number(context, word);
}

bool ncnn_expression(Import *import, int key, Shape *sizes) {
    Context *context = import->context;
    const char *text = import_string(import, string_format(context->arena, "%d", key), "");
    REQUIRE(context, strlen(text) <= LONGEST_EXPRESSION, "its expression is too long for ncnn");
    Strings words = {0};
    for (char *rest, *word = strtok_r((char *)string_copy(context->arena, text), "(),", &rest);
         word; word = strtok_r(NULL, "(),", &rest))
        PUSH(context->arena, words, word);
    Machine machine = {import};
    for (size_t i = words.count; i-- > 0;) {
        Fraction result = evaluate(&machine, words.items[i]);
        machine.stack[machine.count++] = result;
    }
    *sizes = (Shape){0};
    while (machine.count)
        shape_append(context, sizes, whole_part(context, pop(&machine, ""), "trunc"));
    return words.count > 0;
}
