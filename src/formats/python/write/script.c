// Statements, literals, size expressions and templates.
#include "formats/python/write/script.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LINE_WIDTH = 100, INDENT = 4 };

// The last place within `room` where a statement may be broken, or the first after; 0 for none.
static size_t find_break(const char *statement, size_t room, int *nesting) {
    size_t best = 0;
    int open = *nesting;
    for (size_t i = 0; statement[i] && (i < room || !best); i++) {
        char c = statement[i];
        if (c == '"') {
            for (i++; statement[i] != '"'; i++)
                i += statement[i] == '\\';
            continue;
        }
        open += (c == '(' || c == '[') - (c == ')' || c == ']');
        if (open && (c == '(' || c == ',') && statement[i + 1] != ')') {
            best = i + 1;
            *nesting = open;
        }
    }
    return best;
}

void python_line(Text *text, int depth, const char *statement) {
    int nesting = 0;
    const char *equals = strstr(statement, " = ");
    size_t width = (size_t)MAXIMUM(LINE_WIDTH - depth * INDENT, LINE_WIDTH / 2);
    if (equals && strlen(statement) > width && strcspn(statement, "([") + 1 >= width) {
        text_format(text, "%*s%.*s = (\n", depth * INDENT, "", (int)(equals - statement),
                    statement);
        python_line(text, depth + 1, equals + strlen(" = "));
        python_line(text, depth, ")");
        return;
    }
    for (int indent = depth * INDENT; *statement; indent = (depth + 1) * INDENT) {
        size_t room = (size_t)MAXIMUM(LINE_WIDTH - indent, LINE_WIDTH / 2);
        size_t length = strlen(statement);
        size_t cut = length > room ? find_break(statement, room, &nesting) : 0;
        length = cut ? cut : length;
        text_format(text, "%*s%.*s\n", indent, "", (int)length, statement);
        statement += length + (statement[length] == ' ');
    }
}

void python_statement(Script *script, const char *statement) {
    if (!script->is_trial)
        python_line(&script->body, script->depth, statement);
}

const char *python_list(Script *script, Strings items) {
    Text text = {.arena = script->arena};
    for (size_t i = 0; i < items.count; i++)
        text_format(&text, "%s%s", i ? ", " : "", items.items[i]);
    return items.count ? text_string(&text) : "";
}

const char *python_tuple(Script *script, Strings items) {
    return FORMAT_TEXT(script, "(%s%s)", python_list(script, items), items.count == 1 ? "," : "");
}

const char *python_window(Script *script, const int *sizes, int count) {
    Strings items = {0};
    bool are_equal = true;
    for (int i = 0; i < count; i++) {
        PUSH(script->arena, items, FORMAT_TEXT(script, "%d", sizes[i]));
        are_equal &= sizes[i] == sizes[0];
    }
    return are_equal && count ? items.items[0] : python_tuple(script, items);
}

const char *python_permutation(Script *script, Permutation permutation) {
    Strings items = {0};
    for (int i = 0; i < permutation.rank; i++)
        PUSH(script->arena, items, FORMAT_TEXT(script, "%d", permutation.axes[i]));
    return python_tuple(script, items);
}

const char *python_real(Script *script, double real) {
    if (!isfinite(real))
        return isnan(real) ? "float(\"nan\")" : real < 0 ? "float(\"-inf\")" : "float(\"inf\")";
    Text text = {.arena = script->arena};
    // The largest float32 is spelled in full: its short form lies above it, which PyTorch rejects.
    if (fabs(real) < 1e38 && (double)(float)real == real)
        text_append_float(&text, (float)real);
    else
        text_append_double(&text, real);
    if (!strpbrk(text_string(&text), ".e"))
        text_append(&text, ".0");
    return text_string(&text);
}

const char *python_number(Script *script, const Tensor *tensor) {
    if (element_is_float(tensor->element))
        return python_real(script, tensor_real(tensor, 0));
    if (tensor->element == ELEMENT_BOOL)
        return tensor_integer(tensor, 0) ? "True" : "False";
    return FORMAT_TEXT(script, "%" PRId64, tensor_integer(tensor, 0));
}

const char *python_type(Script *script, Element element) {
    return FORMAT_TEXT(script, "%s%s%s", PICK(script, "torch.", "\"", "tf."), element_name(element),
                       script->framework == KERAS ? "\"" : "");
}

static void *write_constant(Writer *writer, const int64_t *sizes, int count) {
    return (void *)string_format(writer->arena, "%" PRId64, sizes[0]);
}

static void *read_size(Writer *writer, const SizeHolder *holder, int first, int count) {
    Script *script = writer->file;
    const char *sizes = holder->handle;
    if (!holder->is_contents)
        sizes = FORMAT_TEXT(script, "%s%s%s", PICK(script, "", "ops.shape(", "tf.shape("), sizes,
                            PICK(script, ".shape", ")", ")"));
    return (void *)FORMAT_TEXT(script, "%s[%d]", sizes, first);
}

static const char *as_factor(Script *script, const char *size) {
    return strchr(size, ' ') ? FORMAT_TEXT(script, "(%s)", size) : size;
}

static const char *size_expression(Script *script, DimKind kind, const char *left,
                                   const char *right) {
    if (kind == DIM_MULTIPLY || kind == DIM_FLOOR_DIVIDE)
        return FORMAT_TEXT(script, "%s %s %s", as_factor(script, left),
                           kind == DIM_MULTIPLY ? "*" : "//", as_factor(script, right));
    if (kind == DIM_ADD)
        return FORMAT_TEXT(script, "%s + %s", left, right);
    return FORMAT_TEXT(script, "%s%s%s(%s, %s)", PICK(script, "", "ops.", "tf."),
                       kind == DIM_MINIMUM ? "min" : "max", PICK(script, "", "imum", "imum"), left,
                       right);
}

static void *combine_sizes(Writer *writer, DimView view, void *left, void *right) {
    return (void *)size_expression(writer->file, view.kind, left, right);
}

const SizeSteps python_size_steps = {write_constant, read_size, combine_sizes, .is_text = true};

const char *python_size(Script *script, Dim dim) {
    if (dim_is_known(dim) || script->is_trial)
        return FORMAT_TEXT(script, "%" PRId64, dim_value(dim));
    return export_sizes(script->writer, &dim, 1);
}

static const char *size_tuple(Script *script, const Dim *dims, int count) {
    Strings items = {0};
    for (int i = 0; i < count; i++)
        PUSH(script->arena, items, python_size(script, dims[i]));
    return python_tuple(script, items);
}

const char *python_shape(Script *script, const Shape *shape) {
    return size_tuple(script, shape->dims, shape->rank);
}

const char *python_static_shape(Script *script, const Shape *shape) {
    Strings items = {0};
    for (int i = 0; i < shape->rank; i++)
        PUSH(script->arena, items,
             dim_is_known(shape->dims[i]) ? python_size(script, shape->dims[i]) : "None");
    return python_tuple(script, items);
}

static const char *attribute_text(Script *script, const AttributeField *field, const void *data) {
    switch (field->kind) {
    case ATTRIBUTE_KIND_AXIS_SET: {
        int axes[MAX_RANK], count = axes_list(*(const Axes *)data, axes);
        return python_window(script, axes, count);
    }
    case ATTRIBUTE_KIND_PERMUTATION:
        return python_permutation(script, *(const Permutation *)data);
    case ATTRIBUTE_KIND_DIM:
        return python_size(script, *(const Dim *)data);
    case ATTRIBUTE_KIND_DIM_LIST:
        return size_tuple(script, ((const DimList *)data)->items, ((const DimList *)data)->count);
    case ATTRIBUTE_KIND_ELEMENT:
        return python_type(script, *(const Element *)data);
    case ATTRIBUTE_KIND_REAL:
        return python_real(script, *(const double *)data);
    case ATTRIBUTE_KIND_FLAG:
        return *(const bool *)data ? "True" : "False";
    case ATTRIBUTE_KIND_STRING: {
        Text text = {.arena = script->arena};
        text_append_quoted(&text, *(const String *)data ? *(const String *)data : "");
        return text_string(&text);
    }
    default:
        return FORMAT_TEXT(script, "%d", *(const int *)data);
    }
}

static const char *placeholder_text(Script *script, const Node *node, Bytes name) {
    for (const AttributeField *field = attribute_fields; field < attribute_fields + ATTRIBUTE_COUNT;
         field++)
        if (bytes_are(name, field->name))
            return attribute_text(script, field, (const char *)node->attributes + field->offset);
    const Type *type = &node_output(node)->type;
    return bytes_are(name, "type") ? python_type(script, type->element)
                                   : python_shape(script, &type->shape);
}

// A plain number takes its type and rank from the other of the two operands.
static const char *operand_or_number(Script *script, const Node *node, int index) {
    const Value *value = node_input(node, index);
    const Value *other = node_input(node, 1 - index);
    bool is_number = value->constant && tensor_count(value->constant) == 1 && !other->constant &&
                     value_rank(value) <= value_rank(other) &&
                     value->type.element != ELEMENT_FLOAT64;
    return is_number ? python_number(script, value->constant) : python_operand(script, value);
}

const char *python_expand(Script *script, const Node *node, const char *template) {
    if (script->is_trial)
        return "";
    Text text = {.arena = script->arena};
    for (const char *c = template; *c; c++) {
        if (*c == '{') {
            Bytes name = {(const uint8_t *)c + 1, strcspn(c + 1, "}")};
            text_append(&text, placeholder_text(script, node, name));
            c += name.size + 1;
        } else if (*c == '#') {
            text_append(&text, operand_or_number(script, node, *++c - '0'));
        } else if (*c != '$') {
            text_append_bytes(&text, c, 1);
        } else if (*++c != '*') {
            const Value *value = node_input(node, *c - '0');
            text_append(&text, value ? python_operand(script, value) : "None");
        } else {
            for (int i = 0; i < node->input_count; i++)
                text_format(&text, "%s%s", i ? ", " : "",
                            python_operand(script, node_input(node, i)));
        }
    }
    return text_string(&text);
}

const char *python_results(Script *script, const Node *node) {
    Strings names = {0};
    FOR_EACH_RESULT (result, node)
        PUSH(script->arena, names, python_target(script, result));
    return python_list(script, names);
}

Verdict python_assign(Script *script, const Node *node, const char *template) {
    if (!script->is_trial)
        python_statement(script,
                         FORMAT_TEXT(script, node->output_count > 2 ? "(%s) = %s" : "%s = %s",
                                     python_results(script, node),
                                     python_expand(script, node, template)));
    return SUPPORTED;
}
