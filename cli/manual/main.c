// print_manual KIND FILE, which the build runs.
#include "manual.h"

#include <stdlib.h>
#include <string.h>

void print_escaped(FILE *file, const char *text, const char *special, const char *escape) {
    for (; *text; text++)
        fprintf(file, "%s%c", strchr(special, *text) ? escape : "", *text);
}

// The words that follow `heading` in the summary of `nnferry ops`.
static void collect_names(const char *summary, const char *heading, char *names, size_t capacity) {
    for (const char *at = summary; (at = strstr(at, heading));) {
        at += strlen(heading);
        size_t used = strlen(names);
        snprintf(names + used, capacity - used, "%s%.*s", used ? " " : "", (int)strcspn(at, " "),
                 at);
    }
}

static bool find_formats(Formats *formats) {
    nnf_job *job = nnf_job_create();
    bool is_done = job && nnf_ops(job) == NNF_OK;
    if (is_done) {
        collect_names(nnf_job_summary(job), "--from ", formats->read, sizeof formats->read);
        collect_names(nnf_job_summary(job), "--to ", formats->written, sizeof formats->written);
    }
    nnf_job_destroy(job);
    return is_done && *formats->read && *formats->written;
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*print)(FILE *, const Formats *);
    } kinds[] = {{"man", print_man_page},
                 {"bash", print_bash_completion},
                 {"zsh", print_zsh_completion},
                 {"fish", print_fish_completion}};
    Formats formats = {0};
    for (size_t i = 0; count == 3 && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(words[1], kinds[i].name) != 0)
            continue;
        FILE *file = find_formats(&formats) ? fopen(words[2], "w") : NULL;
        if (!file)
            break;
        kinds[i].print(file, &formats);
        return fclose(file) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    fputs("print_manual man|bash|zsh|fish FILE has failed\n", stderr);
    return EXIT_FAILURE;
}
