// XlaCallModule, which holds a whole StableHLO module. jax2tf and Keras on JAX write nothing else.
#include "import/graphdef/operators.h"
#include "import/stablehlo/program.h"

static Value *import_module(Import *import) {
    Context *context = import->context;
    const SourceAttribute *module = import_attribute(import, "module");
    const SourceAttribute *platforms = import_attribute(import, "platforms");
    const SourceAttribute *size_arguments = import_attribute(import, "dim_args_spec");
    // A module that calls TensorFlow's functions, or passes tokens, is refused where it does so.
    import_ignore(import, "version Sout function_list has_token_input_output disabled_checks "
                          "use_shardy_partitioner");
    REQUIRE(context, module && ((const AttrValue *)module->other)->has.s, "it has no module");
    REQUIRE(context, !size_arguments || !size_arguments->count,
            "its module takes its free sizes as JAX did before 2023; export it again");
    Values arguments = {0};
    if (platforms && platforms->kind == SOURCE_STRINGS && platforms->count > 1)
        PUSH(context->arena, arguments,
             build_scalar(import->builder, ELEMENT_INT32,
                          stablehlo_platform(platforms->strings, platforms->count)));
    PUSH_ALL(context->arena, arguments, import->inputs, import->input_count);
    Program *program = stablehlo_open(import->reading, ((const AttrValue *)module->other)->s.bytes);
    // A file may call its modules often, so what they unfold to also counts for the whole.
    enum { STEPS_PER_NODE = 64 };
    int64_t budget = program->budget;
    Value *results = stablehlo_call(program, import->builder, context->location.node, arguments);
    tensorflow_spend(import->reader, (size_t)(budget - program->budget) / STEPS_PER_NODE +
                                         program->file->operation_count / STEPS_PER_NODE);
    return results;
}

const ImportRow tensorflow_control_stablehlo_imports[] = {{"XlaCallModule", import_module}, {0}};
