// CNTK 2: recognising its files, and the steps of reading one.
#include "formats/format.h"
#include "formats/cntk/read/reader.h"

#include <string.h>

static const char *const model_keys[] = {
    "version", "type", "uid", "name", "root", "inputs", "primitive_functions", "state", NULL};
static const char *const trainer_keys[] = {"Version", "Learners", "DistributedState",
                                           "ExternalState", NULL};

static bool is_of_release_1(Bytes content) {
    static const char mark[] = "B\0C\0N\0\0";
    return content.size >= sizeof mark && memcmp(content.data, mark, sizeof mark) == 0;
}

static bool is_past_2_gb(Bytes content) {
    return bytes_start_with(content, "ktnc");
}

// Whether the file begins as a dictionary whose first entry has one of the keys. That entry may
// hold all the weights, so it needn't be whole.
static bool starts_with_key(Bytes content, const char *const *keys) {
    enum { ENTRY_TAG = 2 << 3 | WIRE_DELIMITED };
    ProtoRecord version, key;
    uint64_t tag = 0, length = 0;
    if (!proto_take_record(&content, &version) || version.number != 1 ||
        version.wire != WIRE_VARINT || !proto_take_varint(&content, &tag) || tag != ENTRY_TAG ||
        !proto_take_varint(&content, &length) || !proto_take_record(&content, &key) ||
        key.number != 1 || key.wire != WIRE_DELIMITED)
        return false;
    while (*keys && !bytes_are(key.bytes, *keys))
        keys++;
    return *keys;
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    bool is_known = starts_with_key(content, model_keys) ||
                    starts_with_key(content, trainer_keys) || is_of_release_1(content) ||
                    is_past_2_gb(content);
    return is_known ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
}

// A constant takes the element of the tensors that it meets.
static Value *import_with_one_element(Import *import) {
    Element element = ELEMENT_NONE;
    for (int i = 0; i < import->input_count && !element; i++)
        if (import->inputs[i]->graph && !import->inputs[i]->constant)
            element = import->inputs[i]->type.element;
    bool is_primitive = !import->is_added && !string_equal(import->node->operation, CNTK_LOOP);
    for (int i = 0; i < import->input_count && element && is_primitive; i++)
        if (import->inputs[i]->constant)
            import->inputs[i] = build_cast(import->builder, import->inputs[i], element);
    return import->row->import(import);
}

static void refuse_other_files(Context *context, Bytes content) {
    REQUIRE(context, !is_of_release_1(content),
            "this is in the format of CNTK 1 and BrainScript; CNTK 2 converts it with "
            "cntk.load_model(OLD).save(NEW)");
    REQUIRE(context, !starts_with_key(content, trainer_keys),
            "this holds only a trainer's state; the model is the file of this name without .ckp");
    if (is_past_2_gb(content))
        fail_at_limit(context, "nnferry reads no CNTK model of more than 2 GB");
}

static void read_model(Reading *reading) {
    Context *context = reading->context;
    refuse_other_files(context, reading->content);
    CntkNetwork network = cntk_network(
        reading, proto_decode(context->arena, SCHEMA(CntkDictionary), reading->content));
    FOR_EACH (CntkTensor *, input, network.inputs)
        cntk_settle_dynamic_axes(reading, input);
    SourceGraph graph = {.reader = &network,
                         .find = cntk_find_variable,
                         .look_inside = cntk_look_inside,
                         .around = import_with_one_element};
    cntk_describe(&network, &graph);

    Scope *scope = scope_create(reading->builder, NULL);
    FOR_EACH (const CntkTensor *, input, network.inputs)
        if (input->is_needed && !reading->inputs.count)
            scope_define(scope, input->name, cntk_find_variable(&network, scope, input->name));
    Strings outputs = {0};
    FOR_EACH (const CntkTensor *, output, network.outputs)
        PUSH(context->arena, outputs, output->name);
    source_import_model(reading, &graph, scope, outputs);
}

IMPORT_TABLES(cntk_imports, cntk_detection_imports, cntk_elementwise_imports, cntk_indexing_imports,
              cntk_matrix_imports, cntk_movement_imports, cntk_movement_sequences_imports,
              cntk_normalization_imports, cntk_recurrent_imports, cntk_recurrent_stack_imports,
              cntk_reduction_imports, cntk_window_imports);

const Format cntk_format = {.name = "cntk",
                            .title = "CNTK",
                            .endings = ".model .dnn .cmf .cntk",
                            .detect = detect,
                            .read = read_model,
                            .operators = cntk_imports};
