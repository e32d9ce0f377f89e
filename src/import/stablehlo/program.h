// A StableHLO module as source nodes. Calls are inlined while it is described, so every tensor has
// one name in the whole program, and --input and --output reach into the functions.
#pragma once

#include "base/namer.h"
#include "import/stablehlo/vhlo.h"

// The main function, or a body that an operation runs. That also sees the tensors around it.
typedef struct {
    Strings parameters, results;
    VECTOR(SourceNode) nodes;
} Region;

// The `data` of a node.
typedef struct {
    const MlirOperation *stored;
    VECTOR(Region) regions;
} Operation;

// The `reader` of an Import.
typedef struct {
    Reading *reading;
    const MlirFile *file;
    const MlirOperation *entry; // the function `main`
    Map functions;              // MlirOperations by name
    Namer names;                // of the nodes and tensors
    Map types;                  // each tensor's MlirEntry, by name
    Region main;
    Strings assertions; // names to import in order to check the sizes of the arguments
    int64_t budget;     // of further nodes, to describe or to build
    Map counters;       // see bounds.h
    bool is_sorting;    // a sort's comparator is being built
} Program;

// Parses a portable artifact. Its nodes are not yet described.
Program *stablehlo_open(Reading *reading, Bytes bytecode);
// The stored body of a function.
const MlirRegion *stablehlo_body(const Program *program, const MlirOperation *function);
// For each argument or result of a function ("arg_attrs" or "res_attrs"), its note under `key`.
Strings stablehlo_notes(const Program *program, const MlirOperation *function, const char *list,
                        const char *key);
// Fills in `main`. Its parameters get the given names, which the caller has taken from `names`, or
// else their own. The names of all other tensors begin with `prefix`, which may be NULL.
void stablehlo_describe(Program *program, const char *const *parameters, const char *prefix);
void stablehlo_spend(Program *program, size_t nodes);

// The rest is in importer.c.

extern const ImportRow *const stablehlo_imports[];

SourceGraph stablehlo_source_graph(Program *program, const Region *region);
// Which of a module's platforms to read. With several, its first argument is that index.
int stablehlo_platform(const char *const *platforms, size_t count);
// Defines the parameter of `main` at `index`, and fails if the value doesn't have its type.
void stablehlo_pass(Program *program, Scope *scope, size_t index, Value *argument);
// Fails if the module asserts something of its arguments' sizes that is known to be false.
void stablehlo_check_sizes(Program *program, Scope *scope);
// What a whole module gives for the arguments, as a bundle. It is for a node of another format.
Value *stablehlo_call(Program *program, Builder *builder, const char *name, Values arguments);
