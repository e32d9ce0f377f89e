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

// The items of a flag's list, without the brackets and spaces that one is often pasted with.
Strings split_list(Context *context, const char *list);
