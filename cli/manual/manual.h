// The manual page and shell completion, printed from the tables of commands and flags.
#pragma once

#include "commands.h"

#include <stdio.h>

// The formats' names for --from and --to, between spaces.
typedef struct {
    char read[1024], written[1024];
} Formats;

void print_man_page(FILE *file, const Formats *formats);
void print_bash_completion(FILE *file, const Formats *formats);
void print_zsh_completion(FILE *file, const Formats *formats);
void print_fish_completion(FILE *file, const Formats *formats);

// `text`, with `escape` before each of the `special` characters.
void print_escaped(FILE *file, const char *text, const char *special, const char *escape);
