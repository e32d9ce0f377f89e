#include "formats/pytorch/script/code.h"

#include <string.h>

enum { DEEPEST_SYNTAX = 300, MOST_TREE_BYTES = 128 << 20 };

typedef struct {
    Library *library;
    Arena *arena;
    Scanner scanner;
    Map variables; // the Syntax of each that has been assigned so far
    int depth;
} Parser;

static void *allocate(Parser *parser, size_t size) {
    parser->library->tree_bytes += size;
    if (parser->library->tree_bytes > MOST_TREE_BYTES)
        fail_at_limit(arena_context(parser->arena), "its code is too long");
    return arena_allocate(parser->arena, 1, size);
}

static Syntax *make(Parser *parser, SyntaxKind kind, const Syntax *first_part) {
    Syntax *syntax = allocate(parser, sizeof *syntax);
    syntax->kind = kind;
    syntax->line = first_part ? first_part->line : parser->scanner.token.line;
    if (first_part)
        PUSH(parser->arena, syntax->parts, first_part);
    return syntax;
}

static void add_part(Parser *parser, Syntax *syntax, const Syntax *part) {
    PUSH(parser->arena, syntax->parts, part);
}

static void descend(Parser *parser) {
    if (++parser->depth > DEEPEST_SYNTAX)
        scanner_fail(&parser->scanner, "the code is nested too deeply");
}

// The indentation of the next token if it begins its line; -1 at the end; or else more than any.
static ptrdiff_t indentation(const Parser *parser) {
    const Token *token = &parser->scanner.token;
    if (token->kind == TOKEN_END)
        return -1;
    for (const uint8_t *at = token->text.data; at > token->line_start; at--)
        if (at[-1] != ' ')
            return PTRDIFF_MAX;
    return token->text.data - token->line_start;
}

static bool line_goes_on(const Parser *parser) {
    return indentation(parser) == PTRDIFF_MAX;
}

static bool accept_in_line(Parser *parser, char sign) {
    return line_goes_on(parser) && scanner_accept(&parser->scanner, sign);
}

static bool accept_word(Parser *parser, const char *word) {
    bool is_next = string_equal(scanner_word(&parser->scanner), word);
    if (is_next)
        scanner_advance(&parser->scanner);
    return is_next;
}

static const char *take_word(Parser *parser) {
    if (parser->scanner.token.kind != TOKEN_WORD)
        scanner_fail_expecting(&parser->scanner, "a name or a number");
    const char *word = string_from_bytes(parser->arena, parser->scanner.token.text);
    scanner_advance(&parser->scanner);
    return word;
}

// Expressions

static const Syntax *parse_expression(Parser *parser);

static const Syntax *with_attributes(Parser *parser, const Syntax *owner, const char *dotted) {
    Strings names = string_split(parser->arena, dotted, '.');
    for (size_t i = 1; i < names.count; i++) {
        Syntax *attribute = make(parser, SYNTAX_ATTRIBUTE, owner);
        attribute->text = names.items[i];
        owner = attribute;
    }
    return owner;
}

static const Syntax *parse_word(Parser *parser) {
    bool is_negative = scanner_accept(&parser->scanner, '-');
    const char *word = take_word(parser);
    if (is_negative || strchr("0123456789", *word) || string_equal(word, "inf") ||
        string_equal(word, "nan")) {
        const char *digits = is_negative ? string_format(parser->arena, "-%s", word) : word;
        Syntax *number = make(parser, SYNTAX_INTEGER, NULL);
        if (string_to_integer(digits, &number->integer))
            return number;
        number->kind = SYNTAX_REAL;
        if (!string_to_real(digits, &number->real))
            scanner_fail(&parser->scanner, "a number before this is not valid");
        return number;
    }
    const Syntax *variable =
        map_find(&parser->variables, (Bytes){(const uint8_t *)word, strcspn(word, ".")});
    if (variable)
        return with_attributes(parser, variable, word);
    Syntax *global = make(parser, SYNTAX_GLOBAL, NULL);
    global->text = word;
    return global;
}

static const Syntax *parse_argument(Parser *parser) {
    const Syntax *first = parse_expression(parser);
    if (!scanner_accept(&parser->scanner, '='))
        return first;
    if (!first->text)
        scanner_fail(&parser->scanner, "an argument has no valid name");
    Syntax *keyword = make(parser, SYNTAX_KEYWORD, parse_expression(parser));
    keyword->text = first->text;
    return keyword;
}

// Adds the items up to the sign `end`. Returns whether a comma was among them.
static bool parse_items(Parser *parser, Syntax *owner, char end) {
    bool has_comma = false;
    while (!scanner_accept(&parser->scanner, end)) {
        add_part(parser, owner,
                 owner->kind == SYNTAX_CALL ? parse_argument(parser) : parse_expression(parser));
        if (owner->kind == SYNTAX_DICTIONARY) {
            scanner_expect(&parser->scanner, ':');
            add_part(parser, owner, parse_expression(parser));
        }
        if (!scanner_sees(&parser->scanner, end)) {
            scanner_expect(&parser->scanner, ',');
            has_comma = true;
        }
    }
    return has_comma;
}

static const Syntax *parse_atom(Parser *parser) {
    static const struct {
        char start, end;
        SyntaxKind kind;
    } brackets[] = {
        {'(', ')', SYNTAX_TUPLE}, {'[', ']', SYNTAX_LIST}, {'{', '}', SYNTAX_DICTIONARY}};
    for (size_t i = 0; i < COUNT_OF(brackets); i++) {
        if (!scanner_accept(&parser->scanner, brackets[i].start))
            continue;
        Syntax *group = make(parser, brackets[i].kind, NULL);
        bool has_comma = parse_items(parser, group, brackets[i].end);
        bool only_groups = group->kind == SYNTAX_TUPLE && group->parts.count == 1 && !has_comma;
        return only_groups ? group->parts.items[0] : group;
    }
    if (parser->scanner.token.kind != TOKEN_STRING)
        return parse_word(parser);
    Syntax *text = make(parser, SYNTAX_TEXT, NULL);
    text->text = (const char *)scanner_take_string(&parser->scanner).data;
    return text;
}

static const Syntax *parse_expression(Parser *parser) {
    descend(parser);
    const Syntax *expression = parse_atom(parser);
    while (line_goes_on(parser)) {
        bool is_call = scanner_accept(&parser->scanner, '(');
        if (is_call || scanner_accept(&parser->scanner, '[')) {
            Syntax *outer = make(parser, is_call ? SYNTAX_CALL : SYNTAX_INDEX, expression);
            parse_items(parser, outer, is_call ? ')' : ']');
            expression = outer;
        } else if (*scanner_word(&parser->scanner) == '.') {
            expression = with_attributes(parser, expression, take_word(parser));
        } else {
            break;
        }
    }
    parser->depth--;
    return expression;
}

// An expression, or a tuple without brackets.
static const Syntax *parse_expressions(Parser *parser) {
    const Syntax *first = parse_expression(parser);
    if (!scanner_sees(&parser->scanner, ','))
        return first;
    Syntax *tuple = make(parser, SYNTAX_TUPLE, first);
    while (accept_in_line(parser, ',') && line_goes_on(parser) &&
           !scanner_sees(&parser->scanner, '='))
        add_part(parser, tuple, parse_expression(parser));
    return tuple;
}

// Statements

static const Syntax *variable_named(Parser *parser, const char *name) {
    if (!map_get(&parser->variables, name)) {
        Syntax *variable = make(parser, SYNTAX_VARIABLE, NULL);
        variable->integer = (int64_t)parser->variables.count;
        variable->text = name;
        map_put(&parser->variables, name, variable);
    }
    return map_get(&parser->variables, name);
}

// A name that was taken for a global one becomes a variable.
static const Syntax *as_target(Parser *parser, const Syntax *target) {
    if (target->kind == SYNTAX_TUPLE) {
        Syntax *tuple = make(parser, SYNTAX_TUPLE, NULL);
        FOR_EACH (const Syntax *, part, target->parts)
            add_part(parser, tuple, as_target(parser, part));
        return tuple;
    }
    if (target->kind == SYNTAX_GLOBAL)
        return variable_named(parser, target->text);
    if (target->kind != SYNTAX_VARIABLE && target->kind != SYNTAX_ATTRIBUTE)
        scanner_fail(&parser->scanner, "what comes before this can't be assigned to");
    return target;
}

static const Syntax *parse_statement(Parser *parser);

// The colon, and the lines after it that are indented by more than `outer`.
static const Syntax *parse_block(Parser *parser, ptrdiff_t outer) {
    descend(parser);
    scanner_expect(&parser->scanner, ':');
    Syntax *block = make(parser, SYNTAX_BLOCK, NULL);
    while (indentation(parser) > outer) {
        if (line_goes_on(parser))
            scanner_fail_expecting(&parser->scanner, "the end of the line");
        if (!accept_word(parser, "pass"))
            add_part(parser, block, parse_statement(parser));
    }
    parser->depth--;
    return block;
}

static const Syntax *parse_if(Parser *parser, ptrdiff_t own) {
    Syntax *statement = make(parser, SYNTAX_IF, parse_expression(parser));
    add_part(parser, statement, parse_block(parser, own));
    bool has_else = indentation(parser) == own && accept_word(parser, "else");
    add_part(parser, statement,
             has_else ? parse_block(parser, own) : make(parser, SYNTAX_BLOCK, NULL));
    return statement;
}

static const Syntax *parse_loop(Parser *parser, SyntaxKind kind, ptrdiff_t own) {
    int first_own = (int)parser->variables.count;
    const Syntax *counter = kind == SYNTAX_FOR ? variable_named(parser, take_word(parser)) : NULL;
    if (counter && !(accept_word(parser, "in") && accept_word(parser, "range")))
        scanner_fail_expecting(&parser->scanner, "'in range'");
    Syntax *loop = make(parser, kind, parse_expression(parser));
    add_part(parser, loop, parse_block(parser, own));
    if (counter)
        add_part(parser, loop, counter);
    loop->first_own = first_own;
    loop->end_own = (int)parser->variables.count;
    return loop;
}

static const Syntax *parse_with(Parser *parser, ptrdiff_t own) {
    Syntax *statement = make(parser, SYNTAX_WITH, parse_expression(parser));
    const Syntax *target =
        accept_word(parser, "as") ? variable_named(parser, take_word(parser)) : NULL;
    add_part(parser, statement, parse_block(parser, own));
    if (target)
        add_part(parser, statement, target);
    return statement;
}

static const Syntax *parse_statement(Parser *parser) {
    ptrdiff_t own = indentation(parser);
    if (accept_word(parser, "if"))
        return parse_if(parser, own);
    if (accept_word(parser, "for"))
        return parse_loop(parser, SYNTAX_FOR, own);
    if (accept_word(parser, "while"))
        return parse_loop(parser, SYNTAX_WHILE, own);
    if (accept_word(parser, "with"))
        return parse_with(parser, own);
    if (accept_word(parser, "return"))
        return make(parser, SYNTAX_RETURN, parse_expressions(parser));
    if (string_equal(scanner_word(&parser->scanner), "def"))
        scanner_fail(&parser->scanner, "nnferry can't read a function within a function");
    const Syntax *first = parse_expressions(parser);
    if (accept_in_line(parser, ':'))
        parse_expression(parser); // a type
    if (!accept_in_line(parser, '='))
        return first;
    const Syntax *value = parse_expressions(parser);
    Syntax *assignment = make(parser, SYNTAX_ASSIGN, as_target(parser, first));
    add_part(parser, assignment, value);
    return assignment;
}

// Definitions

// What follows the name in `name : type = value`.
static Declaration parse_declaration(Parser *parser, const char *name) {
    Declaration declaration = {name};
    if (accept_in_line(parser, ':'))
        declaration.type = parse_expression(parser);
    if (accept_in_line(parser, '='))
        declaration.value = parse_expression(parser);
    return declaration;
}

static Parser parser_at(Library *library, Scanner scanner) {
    return (Parser){library, scanner.arena, scanner, {scanner.arena}};
}

// Makes failures name a file of the archive. Returns what to put back.
static Location locate(Context *context, const char *file) {
    Location location = context->location;
    context->location = (Location){location.file, file};
    return location;
}

static const Function *parsed(Library *library, Function *function) {
    if (!function || function->body)
        return function;
    Context *context = library->zip->context;
    Location location = locate(context, function->file);
    Parser parser = parser_at(library, function->start);
    const uint8_t *line = parser.scanner.token.line_start;
    ptrdiff_t own = 0;
    while (line + own < parser.scanner.end && line[own] == ' ')
        own++;
    Declarations parameters = {0};
    scanner_expect(&parser.scanner, '(');
    while (!scanner_accept(&parser.scanner, ')')) {
        if (!scanner_accept(&parser.scanner, '*'))
            PUSH(parser.arena, parameters, parse_declaration(&parser, take_word(&parser)));
        scanner_accept(&parser.scanner, ',');
    }
    if (scanner_accept(&parser.scanner, '-') && scanner_accept(&parser.scanner, '>'))
        parse_expression(&parser);
    FOR_EACH_ITEM (const Declaration, parameter, parameters)
        variable_named(&parser, parameter->name);
    REQUIRE(context, parser.variables.count == parameters.count,
            "'%s' has two parameters of one name", function->name);
    function->parameters = parameters;
    function->body = parse_block(&parser, own);
    function->variable_count = (int)parser.variables.count;
    context->location = location;
    return function;
}

// Passes over the rest of a definition whose first line is indented by `own`.
static void skip_definition(Parser *parser, ptrdiff_t own) {
    while (indentation(parser) > own)
        scanner_advance(&parser->scanner);
}

static Function *note_function(Parser *parser, const char *file, ptrdiff_t own) {
    Function *function = allocate(parser, sizeof *function);
    function->name = take_word(parser);
    function->file = file;
    function->start = parser->scanner;
    skip_definition(parser, own);
    return function;
}

static void parse_member(Parser *parser, Class *class, const char *file) {
    ptrdiff_t own = indentation(parser);
    if (accept_word(parser, "def")) {
        const Function *method = note_function(parser, file, own);
        map_put(&class->methods, method->name, method);
        PUSH(parser->arena, class->method_names, method->name);
        return;
    }
    const Syntax *target = parse_expression(parser);
    Declaration attribute = parse_declaration(parser, target->text);
    if (attribute.name && attribute.value)
        map_put(&class->constants, attribute.name, attribute.value);
    if (attribute.name && attribute.type)
        PUSH(parser->arena, class->attributes, attribute);
}

static Class *parse_class(Parser *parser, const char *module, const char *file) {
    Class *class = allocate(parser, sizeof *class);
    const char *name = take_word(parser);
    *class = (Class){string_format(parser->arena, "%s.%s", module, name),
                     .constants = {parser->arena}, .methods = {parser->arena}};
    if (scanner_accept(&parser->scanner, '(')) {
        class->base = take_word(parser);
        scanner_expect(&parser->scanner, ')');
    }
    scanner_expect(&parser->scanner, ':');
    while (indentation(parser) > 0)
        parse_member(parser, class, file);
    return class;
}

// Reads the file that would define `name`, unless that has been done.
static void read_file_of(Library *library, const char *name) {
    enum { LONGEST_NAME = 1024 };
    Context *context = library->zip->context;
    Arena *arena = context->arena;
    const char *dot = strrchr(name, '.');
    if (!dot || dot - name > LONGEST_NAME)
        return;
    Bytes prefix = {(const uint8_t *)name, (size_t)(dot - name)};
    if (map_find(&library->files, prefix))
        return;
    *map_slot(&library->files, prefix) = library;
    const char *module = string_from_bytes(arena, prefix);
    char *file = (char *)string_format(arena, "code/%s.py", module);
    for (char *at = file; at < file + strlen("code/") + prefix.size; at++)
        *at = *at == '.' ? '/' : *at;
    const ZipEntry *entry =
        zip_find(library->zip, string_format(arena, "%s%s", library->folder, file));
    if (!entry)
        return;
    Location location = locate(context, file);
    Parser parser = parser_at(library, scanner_start(arena, zip_contents(library->zip, entry)));
    while (parser.scanner.token.kind != TOKEN_END) {
        if (accept_word(&parser, "class")) {
            const Class *class = parse_class(&parser, module, file);
            map_put(&library->classes, class->name, class);
        } else if (accept_word(&parser, "def")) {
            const Function *function = note_function(&parser, file, 0);
            map_put(&library->functions, string_format(arena, "%s.%s", module, function->name),
                    function);
        } else if (accept_word(&parser, "import") || accept_word(&parser, "op_version_set")) {
            skip_definition(&parser, 0);
        } else {
            scanner_fail_expecting(&parser.scanner, "a class or a function");
        }
    }
    context->location = location;
}

Library script_library(const Zip *zip, const char *folder) {
    Arena *arena = zip->context->arena;
    return (Library){zip, folder, {arena}, {arena}, {arena}};
}

const Class *script_find_class(Library *library, const char *name) {
    read_file_of(library, name);
    return map_get(&library->classes, name);
}

const Function *script_find_function(Library *library, const char *name) {
    read_file_of(library, name);
    return parsed(library, map_get(&library->functions, name));
}

const Function *script_find_method(Library *library, const Class *class, const char *name) {
    return parsed(library, map_get(&class->methods, name));
}

const Function *script_own_function(Library *library, const char *name, const char *text) {
    Arena *arena = library->zip->context->arena;
    void **slot = map_slot(&library->functions, KEY_OF(text));
    if (!*slot) {
        Function function = {name, name, true, scanner_start(arena, bytes_of_string(text))};
        *slot = COPY_ARRAY(arena, Function, &function, 1);
    }
    return parsed(library, *slot);
}
