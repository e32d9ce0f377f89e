// --plugin: shared libraries that add operators.
#pragma once

#include "base/context.h"
#include "nnferry.h"

// Loads the file for as long as `context` lives, and lets it add its operators to `job`.
void plugin_load(Context *context, const char *path, nnf_job *job);
