// The code of a TorchScript archive, as trees. It looks like Python, but PyTorch printed it from a
// graph, so it has no operators, and few kinds of statements.
#pragma once

#include "wire/scanner.h"
#include "wire/zip.h"

// Each comment lists the `parts`.
typedef enum {
    SYNTAX_INTEGER,
    SYNTAX_REAL,
    SYNTAX_TEXT,
    SYNTAX_GLOBAL,     // a name with its dots, as "torch.add", in `text`
    SYNTAX_VARIABLE,   // its number among the function's is in `integer`
    SYNTAX_ATTRIBUTE,  // the owner; the name is in `text`
    SYNTAX_INDEX,      // what is indexed, and the indices
    SYNTAX_CALL,       // what is called, and the arguments
    SYNTAX_KEYWORD,    // an argument; its name is in `text`
    SYNTAX_TUPLE,      // the items
    SYNTAX_LIST,       // the items
    SYNTAX_DICTIONARY, // keys and values in turn
    SYNTAX_BLOCK,      // the statements, among which an expression may stand
    SYNTAX_ASSIGN,     // the target, the value
    SYNTAX_RETURN,     // the value
    SYNTAX_IF,         // the condition, and two blocks
    SYNTAX_WHILE,      // the condition, the body
    SYNTAX_FOR,        // the number of rounds, the body, the variable that counts them
    SYNTAX_WITH,       // the manager, the body, and perhaps a target
} SyntaxKind;

typedef struct Syntax {
    SyntaxKind kind;
    // The variables that a loop has to itself are numbered from `first_own` up to `end_own`.
    int first_own, end_own;
    int line; // on which it begins
    int64_t integer;
    double real;
    const char *text;
    VECTOR(const struct Syntax *) parts;
} Syntax;

// A parameter or an attribute. The type and the value may be NULL.
typedef struct {
    const char *name;
    const Syntax *type, *value;
} Declaration;
typedef VECTOR(Declaration) Declarations;

typedef struct {
    const char *name, *file;
    bool is_own;   // nnferry's, and not the archive's
    Scanner start; // just after the name
    // The rest is parsed on first use, so that what is never called can't be in the way.
    Declarations parameters; // which are the first variables
    const Syntax *body;
    int variable_count;
} Function;

typedef struct {
    const char *name, *base; // the base is "Module", "NamedTuple", "Enum" or NULL
    Declarations attributes;
    Map constants; // the Syntax of each attribute that has its value in the code
    Map methods;
    Strings method_names;
} Class;

typedef struct {
    const Zip *zip;
    const char *folder;
    Map files, classes, functions;
    size_t tree_bytes;
} Library;

Library script_library(const Zip *zip, const char *folder);
// By their full names, as "__torch__.torch.nn.functional.relu". NULL if there is no such.
const Class *script_find_class(Library *library, const char *name);
const Function *script_find_function(Library *library, const char *name);
const Function *script_find_method(Library *library, const Class *class, const char *name);
// A function of the program's own, whose `text` begins with its parameters.
const Function *script_own_function(Library *library, const char *name, const char *text);
