#include "formats/paddle/read/translation.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    const char *old_names, *name, *operands, *results, *attributes;
} Translation;

#define REDUCTION_ATTRIBUTES "dim=axis keep_dim=keepdim out_dtype=dtype in_dtype="
#define VALUE_ATTRIBUTES                                                                           \
    "bool_values=values int32_values=values int64_values=values fp16_values=values "               \
    "fp32_values=values fp64_values=values"
#define EMBEDDING_ATTRIBUTES                                                                       \
    "is_sparse= is_distributed= remote_prefetch= entry_config= entry= table_class= table_names= "  \
    "trainer_id= slot= grad_inplace= epmap= height_sections="
#define INTERPOLATION "X OutSize SizeTensor* Scale", "Out", "data_layout=data_format"

static const Translation translations[] = {
#define TRANSLATION(...) {__VA_ARGS__},
#include "formats/paddle/read/translations.def"
#undef TRANSLATION
};

// Attributes that any operator may have, and that only steer training, placement or kernels.
static const char without_effect[] =
    "op_role op_role_var op_namescope op_callstack op_device with_quant_attr use_mkldnn use_onednn "
    "use_cudnn use_quantizer mkldnn_data_type force_fp32_output force_cpu place_type use_addto "
    "exhaustive_search workspace_size_MB x_data_format y_data_format fuse_brelu_threshold Scale_in "
    "Scale_in_eltwise Scale_out Scale_weights Scale_x Scale_y scale_x scale_y scale_out "
    "out_threshold skip_quant quantization_type activation_bits weight_bits struct_name";

// Attributes that tools leave on any operator, though only a few heed them.
static const char seldom_heeded[] = "is_test bit_length";

// What follows `word` in a list of words with spaces between them, or NULL. `ends` are the letters
// that may end it.
static const char *after_word(const char *list, const char *word, const char *ends) {
    size_t length = strlen(word);
    for (const char *at = list; length && (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ' || at[-1] == '|') && strchr(ends, at[length]))
            return at + length;
    return NULL;
}

static const Translation *translation_of(const char *type) {
    for (size_t i = 0; i < COUNT_OF(translations) && !strchr(type, ' '); i++)
        if (after_word(translations[i].old_names, type, " "))
            return &translations[i];
    return NULL;
}

static Strings slot_named(const PaddleSlot *slots, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (string_equal(slots[i].parameter, name))
            return slots[i].arguments;
    return (Strings){0};
}

Strings paddle_input_slot(const PaddleOpDesc *operation, const char *name) {
    return slot_named(operation->inputs.items, operation->inputs.count, name);
}

Strings paddle_output_slot(const PaddleOpDesc *operation, const char *name) {
    return slot_named(operation->outputs.items, operation->outputs.count, name);
}

// Attributes

static SourceAttribute of_scalars(Arena *arena, const PaddleScalar *scalars, size_t count) {
    int64_t *integers = NEW_ARRAY(arena, int64_t, count);
    double *reals = NEW_ARRAY(arena, double, count);
    bool is_whole = true;
    for (size_t i = 0; i < count; i++) {
        integers[i] = scalars[i].has.b ? scalars[i].b : scalars[i].i;
        reals[i] = scalars[i].has.r ? scalars[i].r : (double)integers[i];
        is_whole &= !scalars[i].has.r;
    }
    return (SourceAttribute){
        .count = count, .integers = is_whole ? integers : NULL, .reals = reals};
}

static SourceAttribute of_numbers(Arena *arena, Element element, const void *items, size_t count) {
    bool is_real = element_is_float(element);
    void *wide = NEW_ARRAY(arena, int64_t, count);
    element_convert(is_real ? ELEMENT_FLOAT64 : ELEMENT_INT64, wide, element, items, count);
    return (SourceAttribute){.count = count, .integers = is_real ? NULL : wide, .reals = wide};
}

// Only one of an attribute's fields is present. With none, it is an empty list.
static SourceAttribute value_of(Arena *arena, const PaddleAttr *given) {
    if (given->has.s || given->strings.count)
        return (SourceAttribute){.kind = SOURCE_STRINGS,
                                 .count = given->has.s ? 1 : given->strings.count,
                                 .strings = given->has.s ? &given->s : given->strings.items};
    if (given->has.scalar || given->scalars.count)
        return given->has.scalar ? of_scalars(arena, given->scalar, 1)
                                 : of_scalars(arena, given->scalars.items, given->scalars.count);
    const struct {
        Element element;
        const void *items;
        size_t count;
    } fields[] = {{ELEMENT_INT64, &given->i, given->has.i},
                  {ELEMENT_INT64, &given->l, given->has.l},
                  {ELEMENT_BOOL, &given->b, given->has.b},
                  {ELEMENT_FLOAT32, &given->f, given->has.f},
                  {ELEMENT_FLOAT64, &given->float64, given->has.float64},
                  {ELEMENT_INT64, given->ints.items, given->ints.count},
                  {ELEMENT_INT64, given->longs.items, given->longs.count},
                  {ELEMENT_BOOL, given->bools.items, given->bools.count},
                  {ELEMENT_FLOAT32, given->floats.items, given->floats.count},
                  {ELEMENT_FLOAT64, given->float64s.items, given->float64s.count}};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].count)
            return of_numbers(arena, fields[i].element, fields[i].items, fields[i].count);
    bool is_other = given->has.var_name || given->vars_name.count || given->has.block_idx;
    return (SourceAttribute){.kind = is_other ? SOURCE_OTHER : SOURCE_NUMBERS};
}

// Whether it is an empty list, an empty string or a single zero.
static bool is_off(const SourceAttribute *attribute) {
    if (attribute->kind == SOURCE_OTHER || attribute->count != 1)
        return attribute->kind != SOURCE_OTHER && !attribute->count;
    return attribute->strings    ? !*attribute->strings[0]
           : attribute->integers ? !attribute->integers[0]
                                 : attribute->reals[0] == 0;
}

// Fusions are recorded even where they are off, and quantization tools note ranges by slot.
static bool has_effect(const char *name, const SourceAttribute *value) {
    return !after_word(without_effect, name, " ") &&
           !(value->kind == SOURCE_NUMBERS && !value->count) &&
           !(string_starts_with(name, "fuse") && is_off(value)) &&
           !(isupper((unsigned char)*name) && string_ends_with(name, "_threshold"));
}

static void add_attributes(Arena *arena, const PaddleOpDesc *operation, const char *renamings,
                           SourceNode *node) {
    FOR_EACH_ITEM (const PaddleAttr, given, operation->attrs) {
        SourceAttribute attribute = value_of(arena, given);
        const char *rest = after_word(renamings, given->name, "=");
        attribute.name = given->name;
        if (rest && *rest == '=')
            attribute.name = string_from_bytes(
                arena, (Bytes){(const uint8_t *)rest + 1, strcspn(rest + 1, " ")});
        attribute.was_read = after_word(seldom_heeded, given->name, " ") != NULL;
        if (*attribute.name && has_effect(given->name, &attribute))
            PUSH(arena, node->attributes, attribute);
    }
}

// Slots

typedef struct {
    PaddleProgram *program;
    Arena *arena;
    PaddleBlock *block;
    const PaddleOpDesc *operation;
} Translating;

// A variable for a list, which the old generation spells out in a slot.
static const char *list_variable(const Translating *work, const char *first) {
    const char *name =
        string_format(work->arena, "%s:list%zu", first, work->program->variables.count);
    return paddle_declare(work->program, (PaddleVariable){name})->name;
}

// Removes the star from a slot's name, if it has one.
static bool take_star(char *name) {
    char *star = strchr(name, '*');
    if (star)
        *star = '\0';
    return star != NULL;
}

static const char *single(const Translating *work, const char *slot, Strings variables) {
    REQUIRE(work->program->context, variables.count <= 1,
            "the operator %s has %zu variables in its slot %s", work->operation->type,
            variables.count, slot);
    return variables.count ? variables.items[0] : NULL;
}

static const char *operand_of(const Translating *work, const char *choices) {
    Strings slots = string_split(work->arena, choices, '|');
    FOR_EACH (const char *, slot, slots) {
        bool is_list = take_star((char *)slot);
        // An array that is written to is only among the results.
        Strings variables = string_equal(slot, "Out") ? paddle_output_slot(work->operation, slot)
                                                      : paddle_input_slot(work->operation, slot);
        FOR_EACH_ITEM (const PaddleAttr, attribute, work->operation->attrs) {
            if (!string_equal(attribute->name, slot))
                continue;
            is_list = !attribute->has.var_name;
            variables =
                is_list ? attribute->vars_name : paddle_name(work->arena, attribute->var_name);
        }
        if (!variables.count)
            continue;
        if (!is_list)
            return single(work, slot, variables);
        const char *list = list_variable(work, variables.items[0]);
        paddle_append(work->program, work->block,
                      (SourceNode){.operation = "builtin.combine",
                                   .inputs = variables,
                                   .outputs = paddle_name(work->arena, list)});
        return list;
    }
    return NULL;
}

static void append_translated(const Translating *work, const Translation *translation,
                              SourceNode node) {
    Arena *arena = work->arena;
    Strings operands = string_split(arena, translation->operands, ' ');
    FOR_EACH (const char *, choices, operands) {
        const char *operand = operand_of(work, choices);
        PUSH(arena, node.inputs, operand);
    }
    // No importer asks for this, so the import fails if the node is needed.
    FOR_EACH_ITEM (const PaddleSlot, slot, work->operation->inputs)
        if (slot->arguments.count && !after_word(translation->operands, slot->parameter, " |*"))
            PUSH(arena, node.attributes, (SourceAttribute){slot->parameter, SOURCE_OTHER});
    Strings results = string_split(arena, translation->results, ' ');
    VECTOR(SourceNode) splits = {0};
    FOR_EACH (const char *, slot, results) {
        bool is_list = take_star((char *)slot);
        Strings variables = paddle_output_slot(work->operation, slot);
        is_list &= variables.count > 0;
        const char *result =
            is_list ? list_variable(work, variables.items[0]) : single(work, slot, variables);
        PUSH(arena, node.outputs, result);
        if (is_list)
            PUSH(arena, splits,
                 (SourceNode){.operation = "builtin.split",
                              .inputs = paddle_name(arena, result),
                              .outputs = variables});
    }
    paddle_append(work->program, work->block, node);
    FOR_EACH_ITEM (const SourceNode, split, splits)
        paddle_append(work->program, work->block, *split);
}

void paddle_translate(PaddleProgram *program, PaddleBlock *block, const PaddleOpDesc *operation) {
    Arena *arena = program->context->arena;
    const Translation *translation = translation_of(operation->type);
    SourceNode node = {.operation =
                           translation && *translation->name ? translation->name : operation->type};
    add_attributes(arena, operation, translation ? translation->attributes : "", &node);
    if (translation) {
        append_translated(&(Translating){program, arena, block, operation}, translation, node);
        return;
    }
    FOR_EACH_ITEM (const PaddleSlot, slot, operation->inputs)
        PUSH_ALL(arena, node.inputs, slot->arguments.items, slot->arguments.count);
    FOR_EACH_ITEM (const PaddleSlot, slot, operation->outputs)
        PUSH_ALL(arena, node.outputs, slot->arguments.items, slot->arguments.count);
    paddle_append(program, block, node);
}
