// PyTorch's exported programs, as torch.export.save writes them.
#include "build/complex.h"
#include "formats/pytorch/read/operators.h"
#include "import/state.h"

IMPORT_TABLES(pytorch_tables, PYTORCH_TABLES);

static Value *find_stored(void *user, Scope *scope, const char *name) {
    Reader *reader = user;
    const char *stored = scope->outer ? NULL : map_get(&reader->stored, name);
    if (!stored)
        return NULL;
    Context *context = scope->builder->context;
    Value *value = pytorch_stored(scope->builder, &reader->archive, stored);
    if (value->handle) {
        REQUIRE(context, !map_get(&reader->changed, stored),
                "the model changes '%s', which is a subclass of Tensor", stored);
        return value;
    }
    Tensor tensor = *value->constant;
    Json graph = json_get(json_get(reader->archive.model, "graph_module"), "graph");
    bool is_complex = pytorch_is_complex(json_find(json_get(graph, "tensor_values"), name));
    const char *changed =
        map_get(&reader->changed_memory, pytorch_memory_of(&reader->archive, stored));
    if (changed && !string_equal(changed, stored) && tensor_count(&tensor))
        fail_firmly(context,
                    "the model changes '%s', which shares its memory with '%s'; clone() one of "
                    "them before the export",
                    changed, stored);
    const char *after = map_get(&reader->changed, stored);
    if (after && is_complex)
        fail_firmly(context, "the state '%s' is complex; keep its view_as_real()", stored);
    Type type = type_of_tensor(&tensor);
    if (after)
        return reading_state(reader->reading, stored, &type, &tensor, after);
    value->name = stored;
    return is_complex ? build_from_pairs(scope->builder, value) : value;
}

static Element element_of(void *user, const char *name) {
    const Reader *reader = user;
    Json graph = json_get(json_get(reader->archive.model, "graph_module"), "graph");
    const char *old_name = map_get(&reader->program->old_names, name);
    Json description = json_find(json_get(graph, "tensor_values"), old_name ? old_name : name);
    return json_is_null(description) ? ELEMENT_NONE : pytorch_element(description);
}

Values pytorch_import(Reading *reading, Reader *reader, const Program *program, Scope *scope,
                      Strings wanted) {
    SourceGraph graph = {.nodes = program->nodes,
                         .node_count = program->node_count,
                         .reader = reader,
                         .find = find_stored,
                         .element_of = element_of,
                         .around = pytorch_import_call,
                         .expose = pytorch_expose_arguments};
    return source_import(reading, &graph, scope, wanted);
}

static void read_program(Reading *reading) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    Reader reader = {reading,
                     pytorch_open(context, reading->content),
                     .stored = {arena},
                     .changed = {arena},
                     .changed_inputs = {arena},
                     .changed_memory = {arena},
                     .sizes = {arena},
                     .batchings = {arena}};
    const Program *program = reader.program =
        pytorch_program(reading, json_get(json_get(reader.archive.model, "graph_module"), "graph"));
    Scope *scope = scope_create(reading->builder, NULL);
    pytorch_read_inputs(reading, &reader, program, scope);
    pytorch_read_outputs(reading, &reader, program, scope);
    pytorch_read_extras(reading->builder->graph, reader.archive.zip, reader.archive.folder);
}

const Format pytorch_format = {.name = "pytorch",
                               .title = "PyTorch",
                               .endings = ".pt2 .pt .pth",
                               .detect = pytorch_detect,
                               .read = read_program,
                               .operators = pytorch_tables};
