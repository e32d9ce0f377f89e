// TorchScript modules, as torch.jit.save writes them: a pickle of the module's attributes, and its
// methods as printed code. script/machine.h says how that is evaluated.
#include "formats/pytorch/read/interface.h"
#include "formats/pytorch/script/builtins.h"
#include "import/state.h"

#include <string.h>

IMPORT_TABLES(torchscript_tables, PYTORCH_TABLES, SCRIPT_TABLES);

// PyTorch Mobile's other container is a FlatBuffer, with bytecode in the place of the code.
static bool is_mobile_flatbuffer(Bytes content) {
    return content.size >= 8 && memcmp(content.data + 4, "PTMF", 4) == 0;
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (!zip_detect(content))
        return is_mobile_flatbuffer(content) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
    const Zip *zip = zip_try_open(context, content);
    if (zip)
        return pytorch_script_folder(zip) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
    // The reader says what is wrong with a damaged archive.
    static const char *const endings[] = {".pt", ".pth", ".jit", ".ptl", ".torchscript"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (string_ends_with(path, endings[i]))
            return MAYBE_THIS_FORMAT;
    return NOT_THIS_FORMAT;
}

static const ZipEntry *entry_named(const Machine *machine, const char *name) {
    const Library *library = &machine->library;
    return zip_find(library->zip, string_format(machine->arena, "%s%s", library->folder, name));
}

static int64_t read_version(const Machine *machine) {
    const ZipEntry *entry = entry_named(machine, ".data/version");
    entry = entry ? entry : entry_named(machine, "version");
    REQUIRE(machine->context, entry, "the archive lacks its version");
    Scanner scanner = scanner_start(machine->arena, zip_contents(machine->library.zip, entry));
    int64_t version;
    REQUIRE(machine->context, string_to_integer(scanner_word(&scanner), &version),
            "the archive's version is no number");
    return version;
}

static void open_archive(Machine *machine) {
    Context *context = machine->context;
    Arena *arena = machine->arena;
    REQUIRE(context, !is_mobile_flatbuffer(machine->reading->content),
            "this is PyTorch Mobile's FlatBuffer, which has only bytecode; save the module without "
            "_use_flatbuffer");
    const Zip *zip = pytorch_open_zip(context, machine->reading->content);
    const char *folder = pytorch_script_folder(zip);
    REQUIRE(context, folder, "this archive is not one that torch.jit.save wrote");
    machine->library = script_library(zip, folder);
    REQUIRE(context, !entry_named(machine, "model.json"),
            "PyTorch 1.2 or earlier wrote this module. Save it again with a later release:\n"
            "    torch.jit.load(\"model.pt\").save(\"new.pt\")");
    machine->storages[0] = (Storages){zip, string_format(arena, "%sdata/", folder), {arena}};
    machine->storages[1] = (Storages){zip, string_format(arena, "%sconstants/", folder), {arena}};
    machine->version = read_version(machine);
    machine->traced_inputs = script_read_pickle(machine, "traced_inputs.pkl");
}

static const Function *choose_method(Machine *machine) {
    const Class *class = machine->root->class;
    Strings names = {0};
    FOR_EACH (const char *, name, class->method_names)
        if (*name != '_')
            PUSH(machine->arena, names, name);
    const char *asked = machine->reading->signature;
    const char *name = asked ? asked : names.count == 1 ? names.items[0] : "forward";
    const Function *method = script_find_method(&machine->library, class, name);
    REQUIRE(machine->context, method, "the module has no method '%s'; --signature takes one of: %s",
            name, string_join(machine->arena, names.items, names.count));
    REQUIRE(machine->context,
            !string_equal(name, "forward") ||
                (!map_get(&class->constants, "__forward_hooks__") &&
                 !map_get(&class->constants, "__forward_pre_hooks__")),
            "the outermost module has hooks, which nnferry doesn't run; script it within another");
    return method;
}

typedef struct {
    Machine *machine;
    Strings names;
    Map contents;   // of each
    size_t unnamed; // how many results have had no key on the way to them
} Results;

// A result is named by the way to it, as in "logits" and "cache_0". Those in plain tuples and lists
// are numbered through.
static void find_results(Results *results, Object *object, const char *path, bool has_key) {
    Machine *machine = results->machine;
    Arena *arena = machine->arena;
    script_descend(machine);
    Object *contents = object->kind == OBJECT_TENSOR ? script_read(machine, object)
                       : object->value               ? object
                                                     : script_unknown_in(object);
    bool is_group = !contents && object->kind >= OBJECT_TUPLE && object->kind <= OBJECT_DICTIONARY;
    Objects items = is_group ? script_items(object) : (Objects){0};
    size_t stride = object->kind == OBJECT_DICTIONARY ? 2 : 1;
    for (size_t i = 0; i < items.count; i += stride) {
        const char *key = stride == 2 && items.items[i]->kind == OBJECT_TEXT ? items.items[i]->text
                          : object->class && i < object->class->attributes.count
                              ? object->class->attributes.items[i].name
                              : NULL;
        script_spend(machine, 10);
        const char *inner =
            !key   ? string_format(arena, "%.400s_%zu", path ? path : "output", i / stride)
            : path ? string_format(arena, "%.400s_%.400s", path, key)
                   : key;
        find_results(results, items.items[i + stride - 1], inner, has_key || key);
    }
    if (!is_group && !has_key)
        path = path ? string_format(arena, "output_%zu", results->unnamed++) : "output";
    while (contents &&
           (map_get(&results->contents, path) || map_get(&machine->reading->cuts, path))) {
        script_spend(machine, 1 + strlen(path) / 32);
        path = string_format(arena, "%s_%zu", path, results->names.count);
    }
    if (contents) {
        map_put(&results->contents, path, contents);
        PUSH(arena, results->names, path);
    }
    script_ascend(machine);
}

static Value *known_value(Machine *machine, const Object *contents) {
    if (contents->kind == OBJECT_UNKNOWN)
        script_give_up(machine, contents);
    return contents->value;
}

static void report_inputs(Machine *machine, Inputs inputs) {
    Reading *reading = machine->reading;
    Strings guessed = {0};
    FOR_EACH_ITEM (const Input, input, inputs) {
        const Carry *carry = reading_carry(reading, input->name);
        if (carry && !carry->output && input->after->value != input->value)
            reading_update_state(reading, input->name, known_value(machine, input->after));
        else if (input->after->value && input->after->value != input->value)
            pytorch_note_changed_input(reading, input->name);
        if (map_get(&machine->guesses, input->name))
            PUSH(machine->arena, guessed,
                 string_format(machine->arena, "%s=%s", input->name,
                               element_name(input->value->type.element)));
    }
    if (guessed.count)
        notice(machine->context,
               "the file has no types for its inputs, so they follow from its code; --dtype "
               "changes them: %s",
               string_join(machine->arena, guessed.items, guessed.count));
    Strings typed = option_texts(machine->context, reading->options, "dtype");
    FOR_EACH (const char *, pair, typed)
        REQUIRE(machine->context,
                map_find(&reading->cuts, (Bytes){(const uint8_t *)pair, strcspn(pair, "=")}),
                "--dtype %s names no input", pair);
}

static void read_module(void *argument) {
    Machine *machine = argument;
    Reading *reading = machine->reading;
    machine->builder = reading->builder;
    machine->names = namer_create(machine->arena);
    machine->named = (Map){machine->arena};
    script_load(machine);
    Run run = {machine, choose_method(machine)};
    script_run_model(&run);

    Results results = {machine, .contents = {machine->arena}};
    find_results(&results, run.result, NULL, false);
    Strings names = reading->outputs.count ? reading->outputs : results.names;
    Value **values = NEW_ARRAY(machine->arena, Value *, names.count);
    for (size_t i = 0; i < names.count; i++) {
        const Object *contents = map_get(&results.contents, names.items[i]);
        contents = contents ? contents : map_get(&machine->named, names.items[i]);
        REQUIRE(machine->context, contents,
                "the model has no tensor called '%s'; give the path of a module, or one of: %s",
                names.items[i],
                string_join(machine->arena, results.names.items, results.names.count));
        values[i] = known_value(machine, contents);
        REQUIRE(machine->context, !values[i]->handle,
                "the output '%s' is complex; return its view_as_real()", names.items[i]);
    }
    if (!reading->inputs.count) // or else the sizes that they speak of may be gone
        pytorch_test_conditions(reading->builder, &machine->reader, (Values){values, names.count});
    report_inputs(machine, run.inputs);
    reading_finish(reading, values, names.items, names.count);
    const Zip *zip = machine->storages[0].zip;
    pytorch_read_extras(reading->builder->graph, zip, pytorch_script_folder(zip));
}

static void read_script(Reading *reading) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    Machine machine = {reading,
                       context,
                       arena,
                       .reader = {reading, .sizes = {arena}, .batchings = {arena}},
                       .schemas = {arena},
                       .guesses = {arena}};
    open_archive(&machine);
    while (!attempt(context, read_module, &machine)) {
        if (!machine.has_changed_guess)
            fail_again(context);
        machine.has_changed_guess = false;
        machine.depth = 0;
        machine.module = NULL;
        context->location = (Location){context->location.file};
        reading_start(reading);
    }
}

const Format torchscript_format = {
    .name = "torchscript",
    .title = "TorchScript",
    .endings = ".pt .jit .ptl .torchscript",
    .read_settings =
        (const Setting[]){
            {"dtype", "NAME=TYPE", "the type of an input, which a scripted file lacks; repeatable"},
            {"signature", "NAME", "convert this method, and not forward"},
            {0}},
    .detect = detect,
    .read = read_script,
    .operators = torchscript_tables};
