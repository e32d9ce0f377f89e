// A pickle is a program for a stack machine, with one byte for each operation.
#include "wire/pickle.h"

#include "base/context.h"
#include "base/map.h"
#include "base/text.h"
#include "wire/cursor.h"

#include <string.h>

enum { UP_TO_MARK = -1 };

typedef struct {
    Arena *arena;
    Cursor cursor;
    VECTOR(Pickle *) stack;
    VECTOR(size_t) marks;
    Map memo;
} Machine;

typedef struct {
    void (*run)(Machine *machine, PickleKind kind, int size);
    PickleKind kind;
    int size; // of the number that follows, in bytes; or how many objects it takes off the stack
} Operation;

static Pickle *push(Machine *machine, Pickle pickle) {
    Pickle *made = COPY_ARRAY(machine->arena, Pickle, &pickle, 1);
    PUSH(machine->arena, machine->stack, made);
    return made;
}

static Pickle *top(const Machine *machine) {
    cursor_require(&machine->cursor, machine->stack.count);
    return machine->stack.items[machine->stack.count - 1];
}

// Takes objects off the stack, as the items of one that is on none.
static Pickle take_items(Machine *machine, int count) {
    cursor_require(&machine->cursor, count == UP_TO_MARK ? machine->marks.count
                                                         : (size_t)count <= machine->stack.count);
    size_t first = count == UP_TO_MARK ? machine->marks.items[--machine->marks.count]
                                       : machine->stack.count - (size_t)count;
    cursor_require(&machine->cursor, first <= machine->stack.count);
    Pickle taken = {0};
    for (size_t i = first; i < machine->stack.count; i++)
        PUSH(machine->arena, taken.items, machine->stack.items[i]);
    machine->stack.count = first;
    return taken;
}

static void skip(Machine *machine, PickleKind kind, int size) {
    cursor_take(&machine->cursor, (uint64_t)size);
}

static void mark(Machine *machine, PickleKind kind, int size) {
    PUSH(machine->arena, machine->marks, machine->stack.count);
}

static void gather(Machine *machine, PickleKind kind, int size) {
    push(machine, take_items(machine, size))->kind = kind;
}

static void extend(Machine *machine, PickleKind kind, int size) {
    Pickle taken = take_items(machine, size), *owner = top(machine);
    PUSH_ALL(machine->arena, owner->items, taken.items.items, taken.items.count);
}

static void push_truth(Machine *machine, PickleKind kind, int truth) {
    push(machine, (Pickle){kind, truth});
}

// Numbers of one and two bytes have no sign. A size of 0 stands for one that is given first.
static void push_integer(Machine *machine, PickleKind kind, int size) {
    size_t length = size ? (size_t)size : cursor_take_number(&machine->cursor, 1);
    cursor_require(&machine->cursor, length <= sizeof(int64_t));
    uint64_t bits = cursor_take_number(&machine->cursor, length);
    uint64_t sign = length && size != 1 && size != 2 ? UINT64_C(1) << (8 * length - 1) : 0;
    push(machine, (Pickle){kind, (int64_t)((bits ^ sign) - sign)});
}

static void push_real(Machine *machine, PickleKind kind, int size) {
    uint64_t bits = __builtin_bswap64(cursor_take_number(&machine->cursor, sizeof bits));
    memcpy(&push(machine, (Pickle){kind})->real, &bits, sizeof bits);
}

static void push_text(Machine *machine, PickleKind kind, int size) {
    Bytes text = cursor_take(&machine->cursor, cursor_take_number(&machine->cursor, (size_t)size));
    push(machine, (Pickle){kind, .text = string_from_bytes(machine->arena, text)});
}

// The module and the name are two texts on the stack, or else two lines that follow.
static void push_name(Machine *machine, PickleKind kind, int on_stack) {
    enum { LONGEST_PART = 256 };
    for (int i = on_stack; i < 2; i++) {
        Bytes rest = machine->cursor.rest;
        const uint8_t *end = rest.size ? memchr(rest.data, '\n', rest.size) : NULL;
        cursor_require(&machine->cursor, end);
        Bytes line = cursor_take(&machine->cursor, (uint64_t)(end - rest.data) + 1);
        line.size--;
        push(machine, (Pickle){PICKLE_TEXT, .text = string_from_bytes(machine->arena, line)});
    }
    Pickle parts = take_items(machine, 2);
    const char *module = pickle_at(&parts, 0)->text, *name = pickle_at(&parts, 1)->text;
    cursor_require(&machine->cursor, module && name);
    push(machine, (Pickle){kind, .text = string_format(machine->arena, "%.*s.%.*s", LONGEST_PART,
                                                       module, LONGEST_PART, name)});
}

static void remember(Machine *machine, PickleKind kind, int size) {
    uint64_t key = size ? cursor_take_number(&machine->cursor, (size_t)size) : machine->memo.count;
    *map_slot(&machine->memo, KEY_OF(key)) = top(machine);
}

static void recall(Machine *machine, PickleKind kind, int size) {
    uint64_t key = cursor_take_number(&machine->cursor, (size_t)size);
    Pickle *found = map_find(&machine->memo, KEY_OF(key));
    cursor_require(&machine->cursor, found);
    PUSH(machine->arena, machine->stack, found);
}

static const Operation operations[256] = {
    [0x80] = {skip, .size = 1}, // the protocol
    [0x95] = {skip, .size = 8}, // the length of a frame
    ['('] = {mark},
    ['N'] = {gather, PICKLE_NONE},
    [0x88] = {push_truth, PICKLE_TRUTH, true},
    [0x89] = {push_truth, PICKLE_TRUTH, false},
    ['K'] = {push_integer, PICKLE_INTEGER, 1},
    ['M'] = {push_integer, PICKLE_INTEGER, 2},
    ['J'] = {push_integer, PICKLE_INTEGER, 4},
    [0x8a] = {push_integer, PICKLE_INTEGER},
    ['G'] = {push_real, PICKLE_REAL},
    [0x8c] = {push_text, PICKLE_TEXT, 1},
    ['C'] = {push_text, PICKLE_TEXT, 1},
    ['X'] = {push_text, PICKLE_TEXT, 4},
    ['B'] = {push_text, PICKLE_TEXT, 4},
    ['c'] = {push_name, PICKLE_NAME, 0},
    [0x93] = {push_name, PICKLE_NAME, 2},
    [']'] = {gather, PICKLE_LIST, 0},
    [')'] = {gather, PICKLE_LIST, 0},
    [0x85] = {gather, PICKLE_LIST, 1},
    [0x86] = {gather, PICKLE_LIST, 2},
    [0x87] = {gather, PICKLE_LIST, 3},
    ['t'] = {gather, PICKLE_LIST, UP_TO_MARK},
    ['}'] = {gather, PICKLE_DICTIONARY, 0},
    ['R'] = {gather, PICKLE_CALL, 2},
    [0x81] = {gather, PICKLE_CALL, 2}, // of a class
    ['Q'] = {gather, PICKLE_REFERENCE, 1},
    ['a'] = {extend, .size = 1},
    ['b'] = {extend, .size = 1}, // an object's state
    ['s'] = {extend, .size = 2},
    ['e'] = {extend, .size = UP_TO_MARK},
    ['u'] = {extend, .size = UP_TO_MARK},
    ['q'] = {remember, .size = 1},
    ['r'] = {remember, .size = 4},
    [0x94] = {remember},
    ['h'] = {recall, .size = 1},
    ['j'] = {recall, .size = 4},
};

const Pickle *pickle_parse(Context *context, Bytes bytes) {
    Machine machine = {
        context->arena, {context, bytes, "a pickle is damaged"}, .memo = {context->arena}};
    for (uint64_t code; (code = cursor_take_number(&machine.cursor, 1)) != '.';) {
        const Operation *operation = &operations[code];
        REQUIRE(context, operation->run,
                "a pickle has the operation 0x%02x, which nnferry doesn't read", (unsigned)code);
        operation->run(&machine, operation->kind, operation->size);
    }
    return top(&machine);
}

const Pickle *pickle_at(const Pickle *pickle, size_t index) {
    static const Pickle none;
    return index < pickle->items.count ? pickle->items.items[index] : &none;
}

const Pickle *pickle_find(const Pickle *dictionary, const char *key) {
    size_t at = 0;
    while (at < dictionary->items.count && !string_equal(pickle_at(dictionary, at)->text, key))
        at += 2;
    return pickle_at(dictionary, at + 1);
}

const Pickle *pickle_call_of(const Pickle *pickle, const char *name) {
    return pickle->kind == PICKLE_CALL && string_equal(pickle_at(pickle, 0)->text, name)
               ? pickle_at(pickle, 1)
               : NULL;
}
