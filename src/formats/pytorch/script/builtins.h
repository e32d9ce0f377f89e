// The operators that are not ATen's importers: those that the machine works out itself, and those
// that are written in TorchScript.
#pragma once

#include "formats/pytorch/script/machine.h"

typedef struct Builtin Builtin;

typedef struct {
    Machine *machine;
    const Builtin *row;
    // The positional ones, of the row's kinds and not unknown. Those that were left out are None.
    Object *operands[4];
    const Arguments *arguments;
} BuiltinUse;

struct Builtin {
    const char *name;
    // A letter for each positional argument: t tensor, n number, i integer or bool, s text,
    // l list or tuple, r list that holds rows, p list that holds parts, d dictionary, v anything
    // that is not unknown, * anything. Those after a bar may be None or left out. A dot allows any
    // number more. Rows of one name differ in these.
    const char *kinds;
    Object *(*run)(const BuiltinUse *use);
    int variant;
};

// Each table ends with a row that has no name.
extern const Builtin script_number_builtins[], script_container_builtins[], script_rows_builtins[],
    script_tensor_builtins[];
// NULL if no row takes the arguments, or the one that does leaves them to an importer.
Object *script_call_builtin(Machine *machine, const char *name, const Arguments *arguments);
bool script_has_builtin(const char *name);

// The `formula` of each row is a function from its parameters on, and it has no importer.
#define SCRIPT_TABLES                                                                              \
    script_aliases_imports, script_attention_imports, script_quantization_imports,                 \
        script_recurrent_imports
// The same, but `nnferry ops` doesn't list them: what only such functions call, further overloads
// of operators, and what restores a pickled object of one of PyTorch's own classes.
extern ImportTable script_quantization_helpers, script_recurrent_helpers;
// The function of a row, or NULL.
const Function *script_composite(Machine *machine, const char *name);

// The element that PyTorch's number for a type stands for.
Element script_element_numbered(Machine *machine, int64_t number, bool *is_complex);
// The real type of a tensor's contents, or of each part of complex ones.
const Type *script_type_of(Value *value);
