// The public functions that an importer calls.
//
// No jump may cross the importer. So each function packs its arguments into a Request, and does its
// work under a guard; the first failure is kept in the context until the importer has returned.
#include "api/importer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// The result begins as what the function returns after a failure.
typedef struct Request {
    const char *name;
    Value *value;
    int index;
    int count; // of the operands or sizes
    nnf_value *const *operands;
    const int64_t *sizes;
    const void *data;
    double real;
    va_list *arguments;
    struct {
        Value *value;
        int64_t integer;
        double real;
        const void *data;
    } result;

    nnf_node *node;
    Import *import;
    Context *context;
    void (*work)(struct Request *);
} Request;

static void run_request(void *argument) {
    Request *request = argument;
    request->work(request);
}

static Request serve(nnf_node *node, void (*work)(Request *), Request request) {
    request.node = node;
    request.import = &node->import;
    request.context = node->import.context;
    request.work = work;
    if (!node->has_failed)
        node->has_failed = !context_guard(request.context, run_request, &request);
    return request;
}

static nnf_value *serve_value(nnf_node *node, void (*work)(Request *), Request request) {
    return (nnf_value *)serve(node, work, request).result.value;
}

static Value *required_tensor(Context *context, Value *value) {
    REQUIRE(context, value, "its importer uses a tensor that is absent");
    REQUIRE(context, value->graph, "its importer uses %s as a tensor",
            value->items ? "several results" : "something else");
    return value;
}

static Value *dequantized(Import *import, Value *value) {
    return value && value->type.quantization ? BUILD(import->builder, OP_DEQUANTIZE, value) : value;
}

static Shape given_shape(const Request *request) {
    REQUIRE(request->context, request->count <= 0 || request->sizes, "its importer gives no sizes");
    element_count_checked(request->context, rank_checked(request->context, request->count),
                          request->sizes);
    return shape_of_sizes(request->count, request->sizes);
}

// `data` is the format.
static const char *formatted(const Request *request) {
    va_list again;
    va_copy(again, *request->arguments);
    int size = vsnprintf(NULL, 0, request->data, again);
    va_end(again);
    REQUIRE(request->context, size >= 0, "its importer gives a bad printf format");
    char *text = NEW_ARRAY(request->context->arena, char, (size_t)size + 1);
    vsnprintf(text, (size_t)size + 1, request->data, *request->arguments);
    return text;
}

// The node

const char *nnf_node_name(const nnf_node *node) {
    const SourceNode *source = node->import.node;
    const char *name = source->name && *source->name ? source->name : source->outputs.items[0];
    return name ? name : "";
}

int nnf_node_input_count(const nnf_node *node) {
    return node->import.input_count;
}

int nnf_node_output_count(const nnf_node *node) {
    return node->import.output_count;
}

static void get_input(Request *request) {
    Import *import = request->import;
    request->result.value = dequantized(import, import_optional(import, request->index));
}

nnf_value *nnf_node_input(nnf_node *node, int index) {
    return serve_value(node, get_input, (Request){.index = index});
}

static void take_weight(Request *request) {
    Import *import = request->import;
    REQUIRE(request->context, import->graph->weight,
            "its importer asks for a weight, but in %s weights are inputs or attributes",
            import->reading->format->title);
    bool is_as_stored = request->count == -1;
    Shape shape = is_as_stored ? (Shape){0} : given_shape(request);
    request->result.value =
        import->graph->weight(import, request->node->weights_taken++, is_as_stored ? NULL : &shape);
}

nnf_value *nnf_node_next_weight(nnf_node *node, int rank, const int64_t *sizes) {
    return serve_value(node, take_weight, (Request){.count = rank, .sizes = sizes});
}

static void set_output(Request *request) {
    int index = request->index, count = request->import->output_count;
    REQUIRE(request->context, index >= 0 && index < count,
            "its importer sets output %d, but the node has %d", index, count);
    request->node->outputs[index] = required_tensor(request->context, request->value);
}

void nnf_node_set_output(nnf_node *node, int index, nnf_value *value) {
    serve(node, set_output, (Request){.index = index, .value = (Value *)value});
}

static void refuse(Request *request) {
    fail(request->context, "%s", request->data ? formatted(request) : "its importer refuses it");
}

void nnf_node_fail(nnf_node *node, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    serve(node, refuse, (Request){.data = format, .arguments = &arguments});
    va_end(arguments);
}

// Attributes

static const SourceAttribute *find_attribute(const Request *request) {
    SourceNode *source = request->import->node;
    Strings names = string_split(request->context->arena, request->name ? request->name : "", '|');
    const SourceAttribute *found = NULL;
    for (size_t i = names.count; i-- > 0;) {
        const char *name = names.items[i];
        FOR_EACH_ITEM (SourceAttribute, attribute, source->attributes) {
            if (!string_starts_with(attribute->name, name))
                continue;
            char next = attribute->name[strlen(name)];
            attribute->was_read |= !next || next == '.';
            found = next ? found : attribute;
        }
    }
    return found;
}

static bool is_list(const SourceAttribute *attribute) {
    return attribute->kind == SOURCE_NUMBERS || attribute->kind == SOURCE_STRINGS;
}

// NULL if the attribute is absent, or too short to have the item.
static const SourceAttribute *find_list(const Request *request) {
    const SourceAttribute *attribute = find_attribute(request);
    REQUIRE(request->context, !attribute || is_list(attribute),
            "its attribute '%s' holds neither numbers nor strings", attribute->name);
    return attribute && (size_t)request->index < attribute->count ? attribute : NULL;
}

// 1 for the word true, 0 for false, and otherwise -1.
static int truth_at(const SourceAttribute *attribute, int index) {
    bool truth;
    return attribute->kind == SOURCE_STRINGS && string_to_truth(attribute->strings[index], &truth)
               ? truth
               : -1;
}

static void count_items(Request *request) {
    const SourceAttribute *attribute = find_attribute(request);
    if (attribute)
        request->result.integer =
            is_list(attribute) ? checked_int(request->context, (int64_t)attribute->count) : 1;
}

int nnf_attribute_count(nnf_node *node, const char *name) {
    return (int)serve(node, count_items, (Request){name}).result.integer;
}

static void get_integer(Request *request) {
    const SourceAttribute *list = find_list(request);
    int index = request->index, truth = list ? truth_at(list, index) : -1;
    if (list)
        request->result.integer =
            truth >= 0 ? truth : import_integer_at(request->import, list, (size_t)index);
}

int64_t nnf_attribute_integer(nnf_node *node, const char *name, int index, int64_t fallback) {
    return serve(node, get_integer, (Request){name, .index = index, .result.integer = fallback})
        .result.integer;
}

static void get_real(Request *request) {
    const SourceAttribute *list = find_list(request);
    int index = request->index, truth = list ? truth_at(list, index) : -1;
    if (list)
        request->result.real =
            truth >= 0 ? truth : import_real_at(request->import, list, (size_t)index);
}

double nnf_attribute_real(nnf_node *node, const char *name, int index, double fallback) {
    return serve(node, get_real, (Request){name, .index = index, .result.real = fallback})
        .result.real;
}

static void get_string(Request *request) {
    Arena *arena = request->context->arena;
    const SourceAttribute *list = find_list(request);
    if (list && list->kind == SOURCE_STRINGS)
        request->result.data = list->strings[request->index];
    else if (list && list->integers)
        request->result.data = string_format(arena, "%" PRId64, list->integers[request->index]);
    else if (list)
        request->result.data = string_format(arena, "%.17g", list->reals[request->index]);
}

const char *nnf_attribute_string(nnf_node *node, const char *name, int index,
                                 const char *fallback) {
    return serve(node, get_string, (Request){name, .index = index, .result.data = fallback})
        .result.data;
}

static void get_tensor(Request *request) {
    Import *import = request->import;
    const SourceAttribute *attribute = find_attribute(request);
    if (!attribute)
        return;
    REQUIRE(request->context, attribute->value || attribute->tensor,
            "its attribute '%s' is not a tensor", attribute->name);
    request->result.value = attribute->value ? dequantized(import, attribute->value)
                                             : build_constant(import->builder, attribute->tensor);
}

nnf_value *nnf_attribute_tensor(nnf_node *node, const char *name) {
    return serve_value(node, get_tensor, (Request){name});
}

// Values

static void get_type(Request *request) {
    const Value *value = required_tensor(request->context, request->value);
    request->result.integer = value_rank(value);
    request->result.data = element_name(value->type.element);
}

const char *nnf_value_element(nnf_node *node, const nnf_value *value) {
    return serve(node, get_type, (Request){.value = (Value *)value, .result.data = ""}).result.data;
}

int nnf_value_rank(nnf_node *node, const nnf_value *value) {
    return (int)serve(node, get_type, (Request){.value = (Value *)value}).result.integer;
}

static Dim asked_dim(const Request *request) {
    const Value *value = required_tensor(request->context, request->value);
    return value_dim(value, axis_checked(request->context, request->index, value_rank(value)));
}

static void get_size(Request *request) {
    Dim dim = asked_dim(request);
    request->result.integer = dim_is_known(dim) ? dim_value(dim) : -1;
}

int64_t nnf_value_size(nnf_node *node, const nnf_value *value, int axis) {
    return serve(node, get_size, (Request){.value = (Value *)value, .index = axis}).result.integer;
}

// Equal sizes get equal words.
static void name_size(Request *request) {
    Arena *arena = request->context->arena;
    NnfSizes *sizes = &request->node->sizes;
    Dim dim = asked_dim(request);
    if (dim_is_known(dim)) {
        request->result.data = dim_text(request->context, dim);
        return;
    }
    size_t i = 0;
    while (i < sizes->count && !dim_equal(sizes->items[i].dim, dim))
        i++;
    if (i == sizes->count)
        PUSH(arena, *sizes, (NnfSize){string_format(arena, "size_%zu", i), dim});
    request->result.data = sizes->items[i].word;
}

const char *nnf_value_size_text(nnf_node *node, const nnf_value *value, int axis) {
    Request request = {.value = (Value *)value, .index = axis, .result.data = ""};
    return serve(node, name_size, request).result.data;
}

static void get_numbers(Request *request) {
    Arena *arena = request->context->arena;
    const Value *folded =
        build_folded(request->import->builder, required_tensor(request->context, request->value));
    if (!folded)
        return;
    int64_t count = tensor_count(folded->constant);
    request->result.data =
        COPY_ARRAY(arena, double, tensor_array(arena, folded->constant, ELEMENT_FLOAT64), count);
    request->result.integer = count;
}

const double *nnf_value_numbers(nnf_node *node, nnf_value *value, size_t *count) {
    Request request = serve(node, get_numbers, (Request){.value = (Value *)value});
    if (count)
        *count = (size_t)request.result.integer;
    return request.result.data;
}

static void pick_result(Request *request) {
    request->result.value = request->index >= 0 ? value_item(request->value, request->index) : NULL;
    REQUIRE(request->context, request->result.value,
            "its importer asks for result %d of an operator that has none such", request->index);
}

nnf_value *nnf_value_result(nnf_node *node, nnf_value *results, int index) {
    return serve_value(node, pick_result, (Request){.value = (Value *)results, .index = index});
}

// Building

static void make_constant(Request *request) {
    Context *context = request->context;
    const char *name = request->name ? request->name : "";
    Element element = element_named(name);
    REQUIRE(context, element, "its importer names the element '%s', which doesn't exist", name);
    Shape shape = given_shape(request);
    Tensor tensor = tensor_allocate(context, element, shape.rank, request->sizes);
    REQUIRE(context, request->data || !tensor_count(&tensor), "its importer gives no numbers");
    if (request->data)
        memcpy(tensor_memory(&tensor), request->data, tensor_bytes(&tensor));
    request->result.value = build_constant(request->import->builder, &tensor);
}

nnf_value *nnf_build_constant(nnf_node *node, const char *element, int rank, const int64_t *sizes,
                              const void *data) {
    return serve_value(node, make_constant,
                       (Request){element, .count = rank, .sizes = sizes, .data = data});
}

static void make_scalar(Request *request) {
    request->result.value = build_scalar_like(
        request->import->builder, required_tensor(request->context, request->value), request->real);
}

nnf_value *nnf_build_scalar(nnf_node *node, const nnf_value *like, double number) {
    return serve_value(node, make_scalar, (Request){.value = (Value *)like, .real = number});
}

static void make_node(Request *request) {
    Context *context = request->context;
    const char *name = request->name ? request->name : "";
    Operator op = operator_named(name);
    REQUIRE(context, op != OP_COUNT && !operator_has(op, OPAQUE),
            "its importer can't build '%s'; 'nnferry ops --from nnf' lists the operators", name);
    int count = request->operands ? MAXIMUM(request->count, 0) : 0;
    Value **operands = NEW_ARRAY(context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        if (request->operands[i])
            operands[i] = required_tensor(context, (Value *)request->operands[i]);

    const char *text = request->data ? formatted(request) : "";
    Location location = context->location;
    context->location.operation =
        string_format(context->arena, "%s, building %s(%s)", location.operation, name, text);
    Attributes attributes =
        nnf_parse_attributes(context, op, count && operands[0] ? value_rank(operands[0]) : 0, text,
                             request->node->sizes);
    request->result.value =
        build_node(request->import->builder, &(NodeSpec){op, operands, count, &attributes});
}

nnf_value *nnf_build(nnf_node *node, const char *name, nnf_value *const *operands, int count,
                     const char *attributes, ...) {
    va_list arguments;
    va_start(arguments, attributes);
    nnf_value *result = serve_value(node, make_node,
                                    (Request){name, .operands = operands, .count = count,
                                              .data = attributes, .arguments = &arguments});
    va_end(arguments);
    return result;
}
