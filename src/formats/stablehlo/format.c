// StableHLO as a file of its own: what jax.export serializes, or a bare portable artifact. This
// file settles the interface. The operators are in import/stablehlo, which TensorFlow shares.
#include "formats/format.h"
#include "formats/stablehlo/read/exported.h"
#include "import/stablehlo/program.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_SIZE_NAME = 100 };

static bool is_text(Bytes content) {
    content = without_byte_order_mark(content);
    return bytes_start_with(content, "module @") || bytes_start_with(content, "module {") ||
           bytes_start_with(content, "module attributes") || bytes_start_with(content, "#loc");
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (mlir_is_bytecode(content) || exported_is(content))
        return SURELY_THIS_FORMAT;
    return is_text(content) ? MAYBE_THIS_FORMAT : NOT_THIS_FORMAT;
}

// A path through a tree, such as batch['image'][0], becomes batch_image_0.
static const char *plain_name(Arena *arena, const char *path) {
    Text text = {.arena = arena};
    bool is_apart = false;
    for (const char *at = path; *at; at++) {
        bool separates = strchr("[]'\". ", *at);
        if (!separates) {
            text_append(&text, is_apart && text.size ? "_" : "");
            text_append_bytes(&text, at, 1);
        }
        is_apart = separates;
    }
    return text_string(&text);
}

// The names of the last `count` arguments of `main`, or NULL. If JAX has wrapped the function in
// order to work out its free sizes, only the inner one has them.
static const char **parameter_names(const Program *program, size_t count) {
    Arena *arena = program->file->context->arena;
    const MlirOperation *function = map_get(&program->functions, "_wrapped_jax_export_main");
    function = function ? function : program->entry;
    MlirValues arguments = stablehlo_body(program, function)->arguments;
    Strings noted = stablehlo_notes(program, function, "arg_attrs", "jax.arg_info");
    const char **names = NEW_ARRAY(arena, const char *, count);
    for (size_t i = 0; i < count && count <= arguments.count; i++) {
        size_t index = arguments.count - count + i;
        const char *name = index < noted.count ? noted.items[index] : NULL;
        name = name ? name : vhlo_location_name(program->file, arguments.items[index]->location);
        names[i] = name && *plain_name(arena, name) ? plain_name(arena, name) : NULL;
    }
    return names;
}

// A size that is an expression, such as 2*n, is a free size of its own, from which the module
// works out n. JAX's free sizes are never zero.
static Dim size_named(Context *context, const char *text) {
    int64_t size;
    REQUIRE(context, *text && strnlen(text, LONGEST_SIZE_NAME) < LONGEST_SIZE_NAME,
            "one of its sizes has no name, or a very long one");
    if (string_to_integer(text, &size))
        return dim_checked(context, size);
    dim_fresh(context, text, (Interval){1, INT64_MAX});
    return dim_symbol(context, text);
}

// The inputs of a bare artifact, as jax.export would describe them.
static Exported exported_of(const Program *program) {
    Arena *arena = program->file->context->arena;
    Exported exported = {0};
    FOR_EACH (const MlirValue *, value, stablehlo_body(program, program->entry)->arguments) {
        VhloType type = vhlo_type(program->file, value->type);
        ExportedArgument argument = {type.is_complex ? ELEMENT_NONE : type.element,
                                     .is_kept = true};
        for (int i = 0; i < type.rank; i++)
            PUSH(arena, argument.sizes,
                 type.sizes[i] == FREE_SIZE
                     ? string_format(arena, "size_%zu_%d", exported.arguments.count, i)
                     : string_format(arena, "%" PRId64, type.sizes[i]));
        PUSH(arena, exported.arguments, argument);
    }
    return exported;
}

// Declares the inputs. Returns the arguments of `main`, and gives `names` theirs.
static Values declare_inputs(Program *program, const Exported *exported, Strings *names) {
    Reading *reading = program->reading;
    Context *context = reading->context;
    Values arguments = {0};
    if (exported->platforms.count > 1) {
        int platform = stablehlo_platform(exported->platforms.items, exported->platforms.count);
        PUSH(context->arena, arguments, build_scalar(reading->builder, ELEMENT_INT32, platform));
        PUSH(context->arena, *names, namer_take(&program->names, "platform_index"));
    }
    size_t kept_count = 0;
    FOR_EACH_ITEM (const ExportedArgument, argument, exported->arguments)
        kept_count += argument->is_kept;
    const char **own = parameter_names(program, kept_count);
    for (size_t i = 0; i < exported->arguments.count; i++) {
        const ExportedArgument *argument = &exported->arguments.items[i];
        const char *name = argument->is_kept ? *own++ : NULL;
        name = namer_take(&program->names,
                          name ? name : string_format(context->arena, "input_%zu", i));
        if (!argument->element)
            fail_at_limit(context,
                          "the input '%s' is complex, a random key or a very narrow number, which "
                          "nnferry can't take; export a function that takes plain arrays",
                          name);
        Shape shape = {0};
        FOR_EACH (const char *, size, argument->sizes)
            shape_append(context, &shape, size_named(context, size));
        Value *input = reading_input(reading, name, argument->element, &shape, NULL);
        if (argument->is_kept) {
            PUSH(context->arena, arguments, input);
            PUSH(context->arena, *names, name);
        }
    }
    return arguments;
}

static Strings name_outputs(Program *program) {
    Arena *arena = program->file->context->arena;
    const MlirRegion *body = stablehlo_body(program, program->entry);
    size_t last = body->operations.count - 1;
    size_t count = body->operations.count ? body->operations.items[last]->operands.count : 0;
    Strings names = {0};
    for (size_t i = 0; i < count; i++)
        PUSH(arena, names,
             namer_take(&program->names,
                        count == 1 ? "output" : string_format(arena, "output_%zu", i)));
    return names;
}

// JAX puts the items of a dictionary in the order of their keys, which the names don't show.
static void explain_outputs(const Program *program, Strings outputs) {
    Context *context = program->file->context;
    Strings paths = stablehlo_notes(program, program->entry, "res_attrs", "jax.result_info"),
            lines = {0};
    for (size_t i = 0; i < MINIMUM(paths.count, outputs.count); i++)
        if (paths.items[i] && strpbrk(paths.items[i], "'."))
            PUSH(context->arena, lines,
                 string_format(context->arena, "%s is %s", outputs.items[i], paths.items[i]));
    if (lines.count > 1 && !program->reading->outputs.count)
        notice(context, "%s", string_join(context->arena, lines.items, lines.count));
}

static void read_stablehlo(Reading *reading) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    REQUIRE(context, !is_text(reading->content),
            "this is MLIR as text, which is not a stable format; write the bytes of "
            "jax.export's serialize(), or of stablehlo.serialize_portable_artifact");
    bool is_bare = mlir_is_bytecode(reading->content);
    Exported exported =
        is_bare ? (Exported){reading->content} : exported_parse(context, reading->content);
    Program *program = stablehlo_open(reading, exported.bytecode);
    exported = is_bare ? exported_of(program) : exported;
    Strings parameters = {0};
    Values arguments = declare_inputs(program, &exported, &parameters);
    MlirValues declared = stablehlo_body(program, program->entry)->arguments;
    FOR_EACH (const MlirValue *, argument, declared)
        vhlo_type(program->file, argument->type); // which says what is wrong with a token
    REQUIRE(context, declared.count == arguments.count,
            "its module takes %zu arguments, but the file describes %zu", declared.count,
            arguments.count);
    Strings outputs = name_outputs(program);
    stablehlo_describe(program, parameters.items, NULL);
    for (size_t i = 0; i < outputs.count; i++)
        PUSH(arena, program->main.nodes,
             (SourceNode){.operation = "return",
                          .inputs = {&program->main.results.items[i], 1},
                          .outputs = {&outputs.items[i], 1}});

    Scope *scope = scope_create(reading->builder, NULL);
    for (size_t i = 0; i < arguments.count; i++)
        stablehlo_pass(program, scope, i, arguments.items[i]);
    stablehlo_check_sizes(program, scope);
    explain_outputs(program, outputs);
    SourceGraph graph = stablehlo_source_graph(program, &program->main);
    source_import_model(reading, &graph, scope, outputs);
}

const Format stablehlo_format = {
    .name = "stablehlo",
    .title = "StableHLO",
    .endings = ".jax .mlirbc .stablehlo",
    .detect = detect,
    .read = read_stablehlo,
    .operators = stablehlo_imports,
};
