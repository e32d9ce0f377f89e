// Building one node with an importer, and naming what comes of it.
//
// A tensor is called after its module and its operator, as "encoder.add". The one that a module
// returns has the module's own path. So has every layer in a module of torch.nn that holds no
// other.
#include "formats/pytorch/read/names.h"
#include "formats/pytorch/script/builtins.h"

#include <string.h>

// Whether nodes go into the model's own graph, where flags apply.
static bool is_outermost(const Machine *machine) {
    return machine->builder == machine->reading->builder;
}

// Applies --input and --set to a tensor that has that name, and keeps it for --output.
static Object *apply_flags(Machine *machine, const char *name, Object *contents) {
    Reading *reading = machine->reading;
    if (!is_outermost(machine) || !pytorch_flags_name_tensor(reading, name))
        return contents;
    Value *value = contents->value ? reading_name(reading, name, contents->value)
                                   : map_get(&reading->cuts, name);
    if (!value && reading_is_cut(reading, name) && reading_requested_shape(reading, name))
        value = reading_input(reading, name, ELEMENT_FLOAT32, NULL, NULL);
    contents = value && value != contents->value ? script_contents_of(machine, value) : contents;
    map_put(&machine->named, name, contents);
    return contents;
}

Object *script_name_result(Machine *machine, const Object *module, Object *result) {
    bool is_tensor = result->kind == OBJECT_TENSOR;
    if (!is_tensor && result->kind != OBJECT_UNKNOWN)
        return result;
    const char *name = namer_take(&machine->names, module->text);
    Object *contents = is_tensor ? script_read(machine, result) : result;
    if (contents->value && machine->last_module == module && machine->last_name &&
        contents->value->name == machine->last_name)
        contents->value->name = name;
    Object *flagged = apply_flags(machine, name, contents);
    return flagged == contents ? result : script_tensor(machine, flagged);
}

static bool is_plain_layer(const Class *class) {
    FOR_EACH_ITEM (const Declaration, attribute, class->attributes)
        if (attribute->type->text &&
            string_starts_with(attribute->type->text, "__torch__.torch.nn.modules."))
            return false;
    return string_starts_with(class->name, "__torch__.torch.");
}

static void name_node(Machine *machine, SourceNode *node) {
    const Object *module = machine->module;
    const char *path = module ? module->text : "";
    const char *name = namer_take(
        &machine->names, string_format(machine->arena, "%s%s%.100s", path, *path ? "." : "",
                                       strrchr(node->operation, '.') + 1));
    size_t count = node->outputs.count;
    script_spend(machine, count * (2 + strlen(name) / 32) +
                              (module ? module->class->attributes.count / 32 : 0));
    node->outputs = (Strings){0};
    for (size_t i = 0; i < count; i++) {
        const char *own =
            i ? namer_take(&machine->names, string_format(machine->arena, "%s.%zu", name, i))
              : name;
        PUSH(machine->arena, node->outputs, own);
    }
    const char *kept = pytorch_kept_module(machine->reading, name);
    node->name = kept ? kept : *path && is_plain_layer(module->class) ? path : name;
    machine->last_name = name;
    machine->last_module = module;
}

// PyTorch's quantized forms of these have scales of their own. Any other keeps its operand's.
static const Quantization *result_quantization(Context *context, const char *operation,
                                               const Quantization *operand) {
    bool is_tanh = string_equal(operation, "aten.tanh");
    if (!is_tanh && !string_ends_with(operation, "sigmoid"))
        return operand;
    return quantization_single(context, operand->storage, is_tanh ? 1.0F / 128 : 1.0F / 256,
                               element_lowest(operand->storage) + (is_tanh ? 128 : 0));
}

typedef struct {
    Machine *machine;
    Step *step;
    Value **results;
} Building;

// A quantized operand is dequantized, and the result is then quantized.
static void import_step(void *argument) {
    const Building *building = argument;
    Machine *machine = building->machine;
    Builder *builder = machine->builder;
    SourceNode *node = &building->step->node;
    Values inputs = building->step->inputs;
    // Within another scope, the walk leaves the cuts to apply_flags.
    Scope *scope = scope_create(builder, &(Scope){0});
    for (size_t i = 0; i < inputs.count; i++) {
        Value *input = inputs.items[i];
        scope_define(scope, node->inputs.items[i],
                     input->handle ? input
                                   : build_dequantize(builder, builder_capture(builder, input)));
    }
    SourceGraph graph = {node,
                         1,
                         pytorch_tables,
                         &machine->reader,
                         .around = pytorch_import_call,
                         .expose = pytorch_expose_arguments};
    source_import(machine->reading, &graph, scope, (Strings){node->outputs.items, 1});
    const Quantization *operand = inputs.count ? inputs.items[0]->type.quantization : NULL;
    for (size_t i = 0; i < node->outputs.count; i++) {
        Value *result = map_get(&scope->values, node->outputs.items[i]);
        if (operand && operand->axis < 0 && value_is_real(result))
            result = build_quantize(
                builder, result, result_quantization(machine->context, node->operation, operand));
        building->results[i] = result;
    }
}

Objects script_build(Machine *machine, Step step) {
    enum { STEPS_OF_AN_OPERATOR = 20 };
    Context *context = machine->context;
    SourceNode *node = &step.node;
    script_spend(machine, STEPS_OF_AN_OPERATOR + 2 * step.inputs.count);
    name_node(machine, node);
    node->inputs = (Strings){0};
    for (size_t i = 0; i < step.inputs.count; i++)
        PUSH(machine->arena, node->inputs, string_format(machine->arena, "operand %zu", i));

    Object *unknown = step.unknown;
    Building building = {machine, &step, NEW_ARRAY(machine->arena, Value *, node->outputs.count)};
    Location location = context->location;
    const Provenance *provenance = machine->builder->provenance;
    if (step.is_foreign && !source_added_row(machine->reading, node->operation, node->name)) {
        PUSH(machine->arena, machine->unsupported, *node);
        unknown = script_unknown(machine, NULL);
    } else if (!unknown && !attempt(context, import_step, &building)) {
        unknown = script_caught(machine);
    }
    context->location = location;
    machine->builder->provenance = provenance;

    Objects results = {0};
    for (size_t i = 0; i < node->outputs.count; i++) {
        const char *name = node->outputs.items[i];
        Object *contents =
            unknown ? unknown
            : building.results[i]
                ? script_contents_of(machine, building.results[i])
                : script_unknown(machine,
                                 string_format(machine->arena, "nnferry can't compute '%s'", name));
        PUSH(machine->arena, results, apply_flags(machine, name, contents));
    }
    return results;
}
