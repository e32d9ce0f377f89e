// Hash tables from integers to numbers, which the graph fills once from constants.
#include "import/graphdef/operators.h"

#include "build/ordering.h"
#include "build/shorthand.h"

typedef struct {
    HandleKind kind;
    Value *keys, *values;
} Table;

static bool takes(Vertex *user, size_t index, const Vertex *table) {
    return tensorflow_origin(tensorflow_edge(user, index)).vertex == table;
}

// The node that fills the table, here or in a function that is given the table; or NULL.
static Vertex *find_filler(Unit *unit, const Vertex *table) {
    tensorflow_spend(&unit->reader->importer, unit->vertex_count / MOST_CALL_DEPTH);
    for (Vertex *user = unit->vertices; user < unit->vertices + unit->vertex_count; user++) {
        if (tensorflow_is(user, "LookupTableImportV2 InitializeTableV2") && takes(user, 0, table))
            return user;
        bool is_given = false;
        for (size_t i = 0; tensorflow_callee(user) && i < tensorflow_input_count(user); i++)
            is_given |= takes(user, i, table);
        Vertex *filler = is_given ? find_filler(tensorflow_open(user, 0), table) : NULL;
        if (filler)
            return filler;
    }
    return NULL;
}

// NULL if the input is no constant, or a cast of one.
static Value *constant_input(Builder *builder, Vertex *user, size_t index) {
    Vertex *origin = tensorflow_origin(tensorflow_input(user, index)).vertex, *cast = NULL;
    if (tensorflow_is(origin, "Cast")) {
        cast = origin;
        origin = tensorflow_origin(tensorflow_input(cast, 0)).vertex;
    }
    if (!tensorflow_is(origin, "Const"))
        return NULL;
    Tensor tensor =
        tensorflow_tensor(builder->context, tensorflow_vertex_attribute(origin, "value")->tensor);
    Value *value = build_constant(builder, &tensor);
    return cast ? build_cast(builder, value,
                             tensorflow_element(builder->context,
                                                tensorflow_vertex_attribute(cast, "DstT")->type))
                : value;
}

static Value *import_table(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    import_ignore(import, "use_node_name_sharing");
    Vertex *table = tensorflow_vertex(import),
           *filler = find_filler(table->unit->reader->main, table);
    Value *keys = filler ? constant_input(builder, filler, 1) : NULL;
    Value *values = keys ? constant_input(builder, filler, 2) : NULL;
    REQUIRE(context, values, "the model doesn't fill it from constants; cut it off with --input");
    REQUIRE(context,
            element_is_integer(keys->type.element) && value_rank(keys) == 1 &&
                shape_equal(value_shape(keys), value_shape(values)),
            "it must map a list of integers to as many numbers");
    Table contents = {HANDLE_TABLE, keys, values};
    return value_handle(context, COPY_ARRAY(context->arena, Table, &contents, 1));
}

static const Table *table_input(Import *import) {
    const Table *table =
        import->input_count ? tensorflow_handle(import->inputs[0], HANDLE_TABLE) : NULL;
    REQUIRE(import->context, table, "its first input must be a constant table");
    return table;
}

static Value *import_find(Import *import) {
    const Table *table = table_input(import);
    return build_lookup(import->builder, table->keys, table->values, import_input(import, 1),
                        import_input(import, 2));
}

static Value *import_size(Import *import) {
    return build_size(import->builder, ELEMENT_INT64, value_dim(table_input(import)->keys, 0));
}

const ImportRow tensorflow_indexing_tables_imports[] = {
    {"HashTableV2", import_table},
    {"LookupTableFindV2", import_find},
    {"LookupTableSizeV2", import_size},
    {0},
};
