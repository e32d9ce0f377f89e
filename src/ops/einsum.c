// Einsum. It is computed through its decomposition, which joins the operands from left to right.
#include "build/shorthand.h"
#include "ops/indices.h"

#include <string.h>

// A label is a letter or one of the axes that an ellipsis stands for. Their order is that of an
// implicit result: the ellipsis, then the letters by their codes.
enum { LETTERS = 26, LABEL_COUNT = MAX_RANK + 2 * LETTERS };

typedef uint64_t Labels;
#define LABEL(label) ((Labels)1 << (label))

typedef struct {
    int rank;
    int labels[MAX_RANK];
} Term;

typedef struct {
    Term *inputs;
    Term output;
    Dim sizes[LABEL_COUNT];
} Equation;

static void term_append(Context *context, Term *term, int label) {
    rank_checked(context, term->rank + 1);
    term->labels[term->rank++] = label;
}

static Labels term_labels(const Term *term) {
    Labels labels = 0;
    for (int axis = 0; axis < term->rank; axis++)
        labels |= LABEL(term->labels[axis]);
    return labels;
}

// The first axis with the label, or the rank.
static int term_find(const Term *term, int label) {
    int axis = 0;
    while (axis < term->rank && term->labels[axis] != label)
        axis++;
    return axis;
}

// Appends those of `source`'s labels that are in `labels`.
static void term_extend(Context *context, Term *term, const Term *source, Labels labels) {
    for (int axis = 0; axis < source->rank; axis++)
        if (labels & LABEL(source->labels[axis]))
            term_append(context, term, source->labels[axis]);
}

static int letter_label(char letter) {
    if (letter >= 'A' && letter <= 'Z')
        return MAX_RANK + (letter - 'A');
    return letter >= 'a' && letter <= 'z' ? MAX_RANK + LETTERS + (letter - 'a') : -1;
}

// Reads up to a comma, an arrow or the end. An ellipsis stands for `elided` axes, or if that is
// negative for as many as bring the term to `rank`.
static Term parse_term(Context *context, const char **cursor, int rank, int elided) {
    const char *end = *cursor + strcspn(*cursor, ",-");
    Term term = {0};
    bool had_ellipsis = false;
    for (const char *at = *cursor; at < end; at++) {
        if (!had_ellipsis && string_starts_with(at, "...")) {
            int count = elided >= 0 ? elided : rank - term.rank;
            for (const char *later = at; elided < 0 && later < end; later++)
                count -= letter_label(*later) >= 0;
            for (; count > 0; count--)
                term_append(context, &term, MAX_RANK - count);
            had_ellipsis = true;
            at += 2;
        } else if (*at != ' ') {
            REQUIRE(context, letter_label(*at) >= 0, "the equation makes no sense from '%s' on",
                    at);
            term_append(context, &term, letter_label(*at));
        }
    }
    *cursor = end;
    return term;
}

static Term parse_output(Context *context, const char *cursor, Labels seen, Labels repeated) {
    Labels ellipsis = seen & (LABEL(MAX_RANK) - 1);
    Term term = {0};
    if (!*cursor) {
        for (int label = 0; label < LABEL_COUNT; label++)
            if (((seen & ~repeated) | ellipsis) & LABEL(label))
                term_append(context, &term, label);
        return term;
    }
    REQUIRE(context, string_starts_with(cursor, "->"), "the equation has more terms than operands");
    cursor += 2;
    term = parse_term(context, &cursor, 0, __builtin_popcountll(ellipsis));
    Labels labels = term_labels(&term);
    REQUIRE(context, !*cursor && !(labels & ~seen) && __builtin_popcountll(labels) == term.rank,
            "the equation's result must name axes of the operands, each once");
    return term;
}

// Sizes of one label broadcast, as in NumPy.
static Equation parse_equation(Arena *arena, const char *text, const Type *const *types,
                               int count) {
    Context *context = arena_context(arena);
    Equation equation = {.inputs = NEW_ARRAY(arena, Term, count)};
    const char *cursor = text ? text : "";
    Labels seen = 0;
    Labels repeated = 0;
    for (int i = 0; i < count; i++) {
        REQUIRE(context, types[i], "operand %d is missing", i);
        REQUIRE(context, i == 0 || *cursor++ == ',', "the equation has fewer terms than operands");
        const Shape *shape = &types[i]->shape;
        const Term *term = &equation.inputs[i];
        equation.inputs[i] = parse_term(context, &cursor, shape->rank, -1);
        REQUIRE(context, term->rank == shape->rank,
                "the equation names %d axes of operand %d, which has %d", term->rank, i,
                shape->rank);
        for (int axis = 0; axis < term->rank; axis++) {
            int label = term->labels[axis];
            Shape size = SHAPE(shape->dims[axis]);
            if (seen & LABEL(label))
                size = shape_broadcast(context, &SHAPE(equation.sizes[label]), &size);
            equation.sizes[label] = size.dims[0];
            repeated |= seen & LABEL(label);
            seen |= LABEL(label);
        }
    }
    equation.output = parse_output(context, cursor, seen, repeated);
    return equation;
}

static void infer_einsum(Inference *inference) {
    Equation equation = parse_equation(inference->arena, inference->attributes.equation,
                                       inference->inputs, inference->input_count);
    for (int i = 0; i < inference->input_count; i++) {
        const Term *term = &equation.inputs[i];
        const Dim *dims = inference->inputs[i]->shape.dims;
        for (int axis = 0; axis < term->rank; axis++)
            infer_same(inference, dims[term_find(term, term->labels[axis])], dims[axis],
                       "the sizes along a diagonal");
    }
    Shape shape = {equation.output.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = equation.sizes[equation.output.labels[axis]];
    Element element = infer_shared_element(inference, 0, inference->input_count);
    REQUIRE(inference->context, element != ELEMENT_BOOL, "bool can't be multiplied");
    infer_output(inference, element, shape);
}

// A tensor with a label for each axis.
typedef struct {
    Value *value;
    Term term;
} Factor;

static Factor factor_without(Context *context, Value *value, const Term *term, Axes axes) {
    Factor factor = {value};
    for (int axis = 0; axis < term->rank; axis++)
        if (!axes_have(axes, axis))
            term_append(context, &factor.term, term->labels[axis]);
    return factor;
}

// With the two axes merged into one, the diagonal is every (size + 1)th element.
static Factor build_diagonal(Builder *builder, Factor factor, int first, int second) {
    Context *context = builder->context;
    Dim size = value_dim(factor.value, first);
    Value *x = build_move_axis(builder, factor.value, second, first + 1);
    Shape merged = shape_without(value_shape(x), AXIS(first + 1));
    merged.dims[first] = shape_product(context, value_shape(x), first, first + 2);
    Value *places = build_times_size(builder, build_iota(builder, ELEMENT_INT32, size),
                                     dim_add(context, size, dim_of(1)));
    x = build_gather(builder, build_reshape(builder, x, merged), places, first);
    return factor_without(context, x, &factor.term, AXIS(second));
}

// An operand with no label twice, and without the axes along which it is only broadcast. A free
// size that is summed over may turn out to be 1, and a MatMul wouldn't broadcast it, so it is
// expanded.
static Factor build_factor(Builder *builder, const Equation *equation, Value *value, Term term) {
    Factor factor = {value, term};
    for (int axis = term.rank - 1; axis > 0; axis--) {
        int first = term_find(&factor.term, factor.term.labels[axis]);
        if (first < axis)
            factor = build_diagonal(builder, factor, first, axis);
    }
    Shape shape = *value_shape(factor.value);
    Axes broadcast = shape_unit_axes(&shape);
    for (int axis = 0; axis < factor.term.rank; axis++) {
        int label = factor.term.labels[axis];
        if (dim_is(equation->sizes[label], 1))
            broadcast &= ~AXIS(axis);
        if (!dim_is_known(shape.dims[axis]) && !(term_labels(&equation->output) & LABEL(label)))
            shape.dims[axis] = equation->sizes[label];
    }
    factor.value = BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = shape), factor.value);
    return factor_without(builder->context, build_squeeze(builder, factor.value, broadcast),
                          &factor.term, broadcast);
}

static Factor build_summed(Builder *builder, Factor factor, Labels kept) {
    Axes axes = 0;
    for (int axis = 0; axis < factor.term.rank; axis++)
        if (!(kept & LABEL(factor.term.labels[axis])))
            axes |= AXIS(axis);
    return factor_without(builder->context,
                          build_reduce(builder, factor.value, REDUCTION_SUM, axes, false),
                          &factor.term, axes);
}

// The factor with the axes of `order`; those that it lacks have size 1.
static Value *build_arranged(Builder *builder, Factor factor, const Term *order) {
    Permutation permutation = {0};
    Axes lacking = 0;
    for (int axis = 0; axis < order->rank; axis++) {
        int source = term_find(&factor.term, order->labels[axis]);
        if (source < factor.term.rank)
            permutation.axes[permutation.rank++] = (uint8_t)source;
        else
            lacking |= AXIS(axis);
    }
    return build_unsqueeze(builder, build_transpose(builder, factor.value, permutation), lacking);
}

// The factor as [batch..., rows, columns], where each of the last two merges a term's axes.
static Value *build_matrices(Builder *builder, Factor factor, Term batch, const Term *rows,
                             const Term *columns) {
    Context *context = builder->context;
    int first = batch.rank;
    Term order = batch;
    term_extend(context, &order, rows, ~(Labels)0);
    term_extend(context, &order, columns, ~(Labels)0);
    Value *x = build_arranged(builder, factor, &order);
    Shape shape = shape_without(value_shape(x), axes_range(first, order.rank));
    shape_append(context, &shape,
                 shape_product(context, value_shape(x), first, first + rows->rank));
    shape_append(context, &shape,
                 shape_product(context, value_shape(x), first + rows->rank, order.rank));
    return build_reshape(builder, x, shape);
}

// a times b, summed over the labels that are not `needed` later.
static Factor build_joined(Builder *builder, Factor a, Factor b, Labels needed) {
    Context *context = builder->context;
    a = build_summed(builder, a, needed | term_labels(&b.term));
    b = build_summed(builder, b, needed | term_labels(&a.term));
    Labels shared = term_labels(&a.term) & term_labels(&b.term);
    if (!(shared & ~needed)) {
        Term order = a.term;
        term_extend(context, &order, &b.term, ~shared);
        Value *left = build_arranged(builder, a, &order);
        return (Factor){BUILD(builder, OP_MULTIPLY, left, build_arranged(builder, b, &order)),
                        order};
    }
    Term batch = {0};
    Term rows = {0};
    Term inner = {0};
    Term columns = {0};
    term_extend(context, &batch, &a.term, shared & needed);
    term_extend(context, &rows, &a.term, ~shared);
    term_extend(context, &inner, &a.term, shared & ~needed);
    term_extend(context, &columns, &b.term, ~shared);
    Value *left = build_matrices(builder, a, batch, &rows, &inner);
    bool is_transposed = (shared & ~needed & LABEL(b.term.labels[b.term.rank - 1])) != 0;
    Value *right = is_transposed ? build_matrices(builder, b, batch, &columns, &inner)
                                 : build_matrices(builder, b, batch, &inner, &columns);
    Value *product =
        BUILD_WITH(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = is_transposed), left, right);
    Shape shape = shape_without(value_shape(product), axes_range(batch.rank, batch.rank + 2));
    for (int i = 0; i < rows.rank; i++)
        shape_append(context, &shape, value_dim(a.value, term_find(&a.term, rows.labels[i])));
    for (int i = 0; i < columns.rank; i++)
        shape_append(context, &shape, value_dim(b.value, term_find(&b.term, columns.labels[i])));
    term_extend(context, &batch, &rows, ~shared);
    term_extend(context, &batch, &columns, ~shared);
    return (Factor){build_reshape(builder, product, shape), batch};
}

static Equation equation_of(Arena *arena, const Node *node) {
    const Type **types = NEW_ARRAY(arena, const Type *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        types[i] = &node_input(node, i)->type;
    return parse_equation(arena, node->attributes->equation, types, node->input_count);
}

static Value *decompose_einsum(Builder *builder, const Node *node) {
    Arena *arena = builder->context->arena;
    int count = node->input_count;
    Equation equation = equation_of(arena, node);
    Labels *needed_after = NEW_ARRAY(arena, Labels, count);
    needed_after[count - 1] = term_labels(&equation.output);
    for (int i = count - 1; i > 0; i--)
        needed_after[i - 1] = needed_after[i] | term_labels(&equation.inputs[i]);
    Factor product = {0};
    for (int i = 0; i < count; i++) {
        Factor factor = build_factor(builder, &equation, node_input(node, i), equation.inputs[i]);
        product = i == 0 ? build_summed(builder, factor, needed_after[i])
                         : build_joined(builder, product, factor, needed_after[i]);
    }
    return build_reshape(builder, build_arranged(builder, product, &equation.output),
                         *value_shape(node_output(node)));
}

// Each join visits every combination of the labels that are alive in it.
static double einsum_cost(const Node *node) {
    Equation equation = equation_of(node->graph->context->arena, node);
    Labels needed = term_labels(&equation.output);
    int first_use[LABEL_COUNT] = {0};
    for (int i = node->input_count - 1; i >= 0; i--)
        for (int axis = 0; axis < equation.inputs[i].rank; axis++)
            first_use[equation.inputs[i].labels[axis]] = i;
    double total = 0;
    for (int i = node->input_count - 1; i > 0; i--) {
        needed |= term_labels(&equation.inputs[i]);
        double combinations = 1;
        for (int label = 0; label < LABEL_COUNT; label++)
            if (needed & LABEL(label) && first_use[label] <= i)
                combinations *= (double)dim_value(equation.sizes[label]);
        total += combinations;
    }
    return total;
}

const OperatorRule einsum_rule = {
    .infer = infer_einsum, .decompose = decompose_einsum, .cost = einsum_cost};
