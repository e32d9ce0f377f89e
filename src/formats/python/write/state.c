// State as buffers or variables, which a call reads first and assigns last.
//
// They are no part of the weights' file: `reset` fills them, from there if they aren't zeroes.
#include "formats/python/write/script.h"

#include <string.h>

static const char *declare(Script *script, const char *wanted, const Type *type, bool is_stored) {
    const char *name = python_identifier(script, &script->member_names, wanted);
    const char *statement = python_declaration(script, name, type, false);
    if (script->framework == PYTORCH && !is_stored)
        statement =
            FORMAT_TEXT(script, "%.*s, persistent=False)", (int)strlen(statement) - 1, statement);
    python_line(&script->members, 2, statement);
    return name;
}

static const char *assignment(Script *script, const char *member, const char *value) {
    return FORMAT_TEXT(script, "self.%s.%s(%s)", member, PICK(script, "copy_", "assign", "assign"),
                       value);
}

void python_read_state(Script *script, const Graph *graph) {
    for (size_t i = 0; i < graph_kept_state_count(graph); i++) {
        const StatePiece *piece = &graph->state.items[i];
        const Value *before = state_before(graph, i);
        const char *member = declare(script, piece->name, &before->type, false);
        const char *initial = FORMAT_TEXT(script, "%s.zeros_like(self.%s)",
                                          PICK(script, "torch", "ops", "tf"), member);
        if (!state_starts_at_zero(graph, i)) {
            const char *stored =
                declare(script, FORMAT_TEXT(script, "initial_%s", member), &before->type, true);
            PUSH(script->arena, script->weights, (NamedTensor){stored, piece->initial});
            initial = FORMAT_TEXT(script, "self.%s", stored);
        }
        PUSH(script->arena, script->pieces, member);
        python_line(&script->resets, 2, assignment(script, member, initial));
        // A copy, since what is computed from it may be a view, and must not see the assignment.
        if (before->uses)
            python_statement(script, FORMAT_TEXT(script, "%s = %sself.%s%s",
                                                 python_variable(script, before),
                                                 PICK(script, "", "ops.copy(", ""), member,
                                                 PICK(script, ".clone()", ")", ".read_value()")));
    }
}

// As in Keras's own stateful layers, no gradient flows from one call into the last.
void python_write_state(Script *script, const Graph *graph) {
    for (size_t i = 0; i < script->pieces.count; i++)
        python_statement(
            script,
            assignment(script, script->pieces.items[i],
                       FORMAT_TEXT(script, "%s%s", python_operand(script, state_after(graph, i)),
                                   PICK(script, ".detach()", "", ""))));
}
