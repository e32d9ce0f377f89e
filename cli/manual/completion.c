#include "manual.h"

#include <string.h>

// What may follow a flag: one of some words, a file, or neither.
typedef struct {
    char words[1024];
    bool is_file;
} Candidates;

static Candidates candidates_for(const nnf_flag *flag, const Formats *formats) {
    Candidates candidates = {0};
    const char *value = flag->value ? flag->value : "";
    const char *words = strcmp(flag->name, "from") == 0 ? formats->read
                        : strcmp(flag->name, "to") == 0 ? formats->written
                        : strchr(value, '|')            ? value
                                                        : "";
    snprintf(candidates.words, sizeof candidates.words, "%s", words);
    for (char *bar; (bar = strchr(candidates.words, '|'));)
        *bar = ' ';
    candidates.is_file = strstr(value, "FILE") || strstr(value, "PATH");
    return candidates;
}

// As describe_flag, but counting on from `*index` to the next flag that the command takes. Formats
// may share a setting, which then comes once.
static bool next_flag(const Command *command, size_t *index, nnf_flag *flag) {
    while (describe_flag((*index)++, flag)) {
        bool is_new = command_takes(command, flag);
        nnf_flag earlier;
        for (size_t i = 0; is_new && i + 1 < *index && describe_flag(i, &earlier); i++)
            is_new = strcmp(earlier.name, flag->name) != 0 || !command_takes(command, &earlier);
        if (is_new)
            return true;
    }
    return false;
}

void print_bash_completion(FILE *file, const Formats *formats) {
    fputs("# Completion for nnferry in bash. Where it offers nothing, bash offers files.\n"
          "_nnferry() {\n"
          "    local word=$2 previous=$3 words=\n"
          "    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
          "    case ${COMP_WORDS[1]}:$previous:$word in\n",
          file);
    nnf_flag flag;
    for (const Command *command = commands; command->name; command++) {
        for (size_t i = 0; next_flag(command, &i, &flag);) {
            Candidates candidates = candidates_for(&flag, formats);
            if (*candidates.words)
                fprintf(file, "    %s:--%s:*) words='%s' ;;\n", command->name, flag.name,
                        candidates.words);
        }
        fprintf(file, "    %s:*:-*) words='--help%s", command->name, command->output ? " -o" : "");
        for (size_t i = 0; next_flag(command, &i, &flag);)
            fprintf(file, " --%s", flag.name);
        fputs("' ;;\n", file);
    }
    fputs("    esac\n    ((COMP_CWORD > 1)) || words='--help --version", file);
    for (const Command *command = commands; command->name; command++)
        fprintf(file, " %s", command->name);
    fputs("'\n    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\n"
          "complete -o default -F _nnferry nnferry\n",
          file);
}

static void print_zsh_command(FILE *file, const Command *command, const Formats *formats) {
    fprintf(file, "%s)\n    _arguments --help \\\n", command->name);
    nnf_flag flag;
    for (size_t i = 0; next_flag(command, &i, &flag);) {
        Candidates candidates = candidates_for(&flag, formats);
        fprintf(file, "        \"*--%s%s[", flag.name, flag.value ? "=" : "");
        print_escaped(file, flag.help, "[]\"$`\\", "\\");
        fputc(']', file);
        if (*candidates.words)
            fprintf(file, ":value:(%s)", candidates.words);
        else if (flag.value)
            fprintf(file, ":value:%s", candidates.is_file ? "_files" : " ");
        fputs("\" \\\n", file);
    }
    fprintf(file, "        %s'*:model:_files' ;;\n",
            command->output ? "'-o[the file to write]:output:_files' " : "");
}

void print_zsh_completion(FILE *file, const Formats *formats) {
    fputs("#compdef nnferry\nif ((CURRENT == 2)); then\n    local -a names=(\n", file);
    for (const Command *command = commands; command->name; command++) {
        fprintf(file, "        \"%s:", command->name);
        print_escaped(file, command->purpose, "\"$`\\", "\\");
        fputs("\"\n", file);
    }
    fputs("    )\n    _describe command names\n    return\nfi\n"
          "shift words\n((CURRENT--))\ncase $words[1] in\n",
          file);
    for (const Command *command = commands; command->name; command++)
        print_zsh_command(file, command, formats);
    fputs("esac\n", file);
}

static void print_fish_description(FILE *file, const char *text) {
    fputs(" -d '", file);
    print_escaped(file, text, "'\\", "\\");
    fputs("'\n", file);
}

void print_fish_completion(FILE *file, const Formats *formats) {
    static const char after_command[] = "complete -c nnferry -n '__fish_seen_subcommand_from";
    fputs("# Completion for nnferry in fish.\ncomplete -c nnferry -l help\n", file);
    for (const Command *command = commands; command->name; command++) {
        fprintf(file, "complete -c nnferry -n __fish_use_subcommand -f -a %s", command->name);
        print_fish_description(file, command->purpose);
        if (command->output)
            fprintf(file, "%s %s' -s o -r -d 'the file to write'\n", after_command, command->name);
        nnf_flag flag;
        for (size_t i = 0; next_flag(command, &i, &flag);) {
            Candidates candidates = candidates_for(&flag, formats);
            fprintf(file, "%s %s' -l %s", after_command, command->name, flag.name);
            if (flag.value)
                fputs(candidates.is_file ? " -r" : " -x", file);
            if (*candidates.words)
                fprintf(file, " -a '%s'", candidates.words);
            print_fish_description(file, flag.help);
        }
    }
}
