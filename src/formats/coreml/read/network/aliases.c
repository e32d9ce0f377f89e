// Reads the layers of an older network that programs kept as operations, by presenting them as
// those.
#include "formats/coreml/read/network/operands.h"
#include "wire/proto_fields.h"

#include <string.h>

// A row's variant says which arguments the layer's inputs are. They overrule its settings.
enum {
    X,
    X_Y,
    TRUTH,
    TRUTHS,
    VALUES,
    GATHERS,
    SCATTERS,
    CHOOSES,
    INDICES,
    SHAPED,
    SHAPED_LIKE,
    SLICES,
    TILES,
    PADS
};

static const struct {
    const char *name;
    Element element;
} signatures[][3] = {
    [X] = {{"x"}},
    [X_Y] = {{"x"}, {"y"}},
    [TRUTH] = {{"x", ELEMENT_BOOL}},
    [TRUTHS] = {{"x", ELEMENT_BOOL}, {"y", ELEMENT_BOOL}},
    [VALUES] = {{"values"}},
    [GATHERS] = {{"x"}, {"indices", ELEMENT_INT32}},
    [SCATTERS] = {{"data"}, {"indices", ELEMENT_INT32}, {"updates"}},
    [CHOOSES] = {{"cond", ELEMENT_BOOL}, {"a"}, {"b"}},
    [INDICES] = {{"indices", ELEMENT_INT32}},
    [SHAPED] = {{"shape", ELEMENT_INT32}},
    [SHAPED_LIKE] = {{"ref_tensor"}},
    [SLICES] = {{"x"}, {"begin", ELEMENT_INT32}, {"end", ELEMENT_INT32}},
    [TILES] = {{"x"}, {"reps", ELEMENT_INT32}},
    [PADS] = {{"x"}, {"pad", ELEMENT_INT32}},
};

// The operation that a layer stands for.
typedef struct {
    Import *import;
    SourceNode node;
    Values inputs;
} Operation;

static SourceAttribute *add_argument(Operation *operation, const char *name, Value *const *values,
                                     int count) {
    Arena *arena = operation->import->context->arena;
    CoremlArgument *argument = NEW(arena, CoremlArgument);
    *argument = (CoremlArgument){(int)operation->inputs.count, count};
    PUSH_ALL(arena, operation->inputs, values, count);
    PUSH(arena, operation->node.attributes,
         (SourceAttribute){name, SOURCE_OTHER, .other = argument});
    return &operation->node.attributes.items[operation->node.attributes.count - 1];
}

static void add_inputs(Operation *operation) {
    Import *import = operation->import;
    if (import->variant == VALUES) {
        add_argument(operation, "values", import->inputs, import->input_count);
        return;
    }
    int count = 0;
    for (; count < MINIMUM(import->input_count, 3) && signatures[import->variant][count].name;
         count++) {
        Element element = signatures[import->variant][count].element;
        Value *x = build_cast(import->builder, import_input(import, count),
                              element ? element : ELEMENT_FLOAT32);
        add_argument(operation, signatures[import->variant][count].name, &x, 1);
    }
    REQUIRE(import->context, import->input_count == count, "computed settings are not supported");
}

// A program spells out the choice that a layer gives by number.
static void add_mode(Operation *operation, int64_t mode) {
    static const char *const scatters[] = {"update", "add", "sub", "mul", "div", "max", "min"};
    static const char *const gelus[] = {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"};
    bool is_scatter = operation->import->variant == SCATTERS;
    REQUIRE(operation->import->context,
            (uint64_t)mode < (is_scatter ? COUNT_OF(scatters) : COUNT_OF(gelus)),
            "the mode is unknown");
    SourceAttribute *attribute = add_argument(operation, "mode", NULL, 0);
    attribute->kind = SOURCE_STRINGS;
    attribute->strings = (is_scatter ? scatters : gelus) + mode;
    attribute->count = 1;
}

static Tensor field_numbers(const uint8_t *message, const ProtoField *field) {
    Element element = field->type == PROTO_FLOAT  ? ELEMENT_FLOAT32
                      : field->type == PROTO_BOOL ? ELEMENT_BOOL
                                                  : ELEMENT_INT64;
    if (!field->is_repeated)
        return (Tensor){element, .data = message + field->offset};
    ProtoValues list = proto_values(message, field);
    return (Tensor){element, 1, {(int64_t)list.count}, {1}, list.items};
}

// Each field of the layer's settings becomes the argument of its name.
static void add_settings(Operation *operation, const ProtoSchema *schema, const uint8_t *message) {
    Import *import = operation->import;
    Arena *arena = import->context->arena;
    bool takes_all = false;
    // Backwards, because `takes_all` follows the axes that it overrules.
    for (size_t i = schema->count; i-- > 0;) {
        const ProtoField *field = &schema->fields[i];
        Tensor numbers = field_numbers(message, field);
        if (string_equal(field->name, "takes_all")) {
            takes_all = tensor_integer(&numbers, 0);
        } else if (string_equal(field->name, "mode")) {
            add_mode(operation, tensor_integer(&numbers, 0));
        } else if (tensor_count(&numbers) && !(takes_all && field->is_repeated)) {
            Value *constant = build_constant(import->builder, &numbers);
            SourceAttribute *attribute = add_argument(operation, field->name, &constant, 1);
            attribute->kind = SOURCE_NUMBERS;
            attribute->count = (size_t)tensor_count(&numbers);
            if (field->type == PROTO_FLOAT)
                attribute->reals = tensor_array(arena, &numbers, ELEMENT_FLOAT64);
            else
                attribute->integers = tensor_array(arena, &numbers, ELEMENT_INT64);
        }
    }
}

// A network has neither integers nor scalars.
static Value *as_network_tensors(Import *import, Value *results) {
    Value **items = NEW_ARRAY(import->context->arena, Value *, import->output_count);
    for (int i = 0; i < import->output_count && value_item(results, i); i++) {
        Value *y = build_cast(import->builder, value_item(results, i), ELEMENT_FLOAT32);
        items[i] = value_rank(y) ? y : build_reshape(import->builder, y, SIZES(1));
    }
    return value_bundle(import->context, items, import->output_count);
}

static Value *as_operation(Import *import) {
    static const ImportRow *const tables[] = {COREML_PROGRAM_TABLES, NULL};
    const ProtoField *kind = coreml_net_kind(layer_of(import));
    const ProtoHeader *settings = coreml_net_settings(layer_of(import));
    coreml_net_require_understood(import, settings);
    Operation operation = {import};
    add_settings(&operation, kind->nested(), (const uint8_t *)settings);
    add_inputs(&operation);
    Import inner = *import;
    const char *suffix = strstr(kind->name, "_dynamic");
    int length = (int)(suffix ? (size_t)(suffix - kind->name) : strlen(kind->name));
    inner.row =
        import_row_named(tables, string_format(import->context->arena, "%.*s", length, kind->name));
    inner.variant = inner.row->variant;
    inner.node = &operation.node;
    inner.inputs = operation.inputs.items;
    inner.input_count = (int)operation.inputs.count;
    return as_network_tensors(import, inner.row->import(&inner));
}

const ImportRow coreml_network_aliases_imports[] = {
    {"identity layer", as_operation, X},
    {"clip layer", as_operation, X},
    {"ceil layer", as_operation, X},
    {"floor layer", as_operation, X},
    {"sign layer", as_operation, X},
    {"round layer", as_operation, X},
    {"exp2 layer", as_operation, X},
    {"sin layer", as_operation, X},
    {"cos layer", as_operation, X},
    {"tan layer", as_operation, X},
    {"asin layer", as_operation, X},
    {"acos layer", as_operation, X},
    {"atan layer", as_operation, X},
    {"sinh layer", as_operation, X},
    {"cosh layer", as_operation, X},
    {"tanh layer", as_operation, X},
    {"atanh layer", as_operation, X},
    {"erf layer", as_operation, X},
    {"gelu layer", as_operation, X},
    {"clamped_relu layer", as_operation, X},
    {"tile layer", as_operation, TILES},
    {"split layer", as_operation, X},
    {"slice_by_index layer", as_operation, X},
    {"slice_by_index_dynamic layer", as_operation, SLICES},
    {"topk layer", as_operation, X},
    {"shape layer", as_operation, X},
    {"squeeze layer", as_operation, X},
    {"expand_dims layer", as_operation, X},
    {"flatten2d layer", as_operation, X},
    {"pad layer", as_operation, PADS},
    {"band_part layer", as_operation, X},
    {"cumsum layer", as_operation, X},
    {"reduce_l1_norm layer", as_operation, X},
    {"reduce_l2_norm layer", as_operation, X},
    {"reduce_max layer", as_operation, X},
    {"reduce_min layer", as_operation, X},
    {"reduce_sum layer", as_operation, X},
    {"reduce_prod layer", as_operation, X},
    {"reduce_mean layer", as_operation, X},
    {"reduce_log_sum layer", as_operation, X},
    {"reduce_sum_square layer", as_operation, X},
    {"reduce_log_sum_exp layer", as_operation, X},
    {"minimum layer", as_operation, X_Y},
    {"maximum layer", as_operation, X_Y},
    {"pow layer", as_operation, X_Y},
    {"floor_div layer", as_operation, X_Y},
    {"sub layer", as_operation, X_Y},
    {"logical_not layer", as_operation, TRUTH},
    {"logical_and layer", as_operation, TRUTHS},
    {"logical_or layer", as_operation, TRUTHS},
    {"logical_xor layer", as_operation, TRUTHS},
    {"stack layer", as_operation, VALUES},
    {"gather layer", as_operation, GATHERS},
    {"gather_nd layer", as_operation, GATHERS},
    {"gather_along_axis layer", as_operation, GATHERS},
    {"scatter layer", as_operation, SCATTERS},
    {"scatter_nd layer", as_operation, SCATTERS},
    {"scatter_along_axis layer", as_operation, SCATTERS},
    {"select layer", as_operation, CHOOSES},
    {"one_hot layer", as_operation, INDICES},
    {"fill layer", as_operation, SHAPED},
    {"fill_like layer", as_operation, SHAPED_LIKE},
    {0},
};
