// Reading a model as the flags ask.
#pragma once

#include "commands/command.h"

// Finds the format and parses the flags. More shapes or constants may be added before load_graph.
// `format` may be NULL.
Reading *load_prepare(Context *context, const Options *options, const char *path,
                      const Format *format);
// The same for the model of a command that writes none. It also parses command->request.
Reading *load_for_command(Command *command);
// Reads the model into a new graph. It may be called again after a failure.
Graph *load_graph(Reading *reading);

// For a command that writes no model, where explicit state is just inputs and outputs.
Graph *load_graph_as_called(Reading *reading);
// Reads the model as `first` says, or with `takes_several` all its signatures unless the flags
// choose one. Each graph is its reading's builder->graph, and the usual signature comes first.
typedef VECTOR(Reading *) Readings;
Readings load_signatures(Reading *first, bool takes_several);
// Runs `work`. If the reading is one of several, a failure names its signature.
void work_on_signature(const Reading *reading, void (*work)(void *), void *argument);
// The items of a flag's list, without the brackets and spaces that one is often pasted with.
Strings split_list(Context *context, const char *list);
// Splits NAME=REST at its last '='. The name is NULL if there is none.
const char *split_name(Context *context, const char *text, const char **rest);
