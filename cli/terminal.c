#include "terminal.h"

#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t caught_signal;

static void catch_signal(int number) {
    caught_signal = number;
    alarm(1); // in case the command is in a step that reports no progress
}

static void die_of_caught_signal(int alarm_number) {
    (void)alarm_number;
    signal(caught_signal, SIG_DFL);
    raise(caught_signal);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void terminal_begin(Terminal *terminal, bool shows_progress) {
    *terminal = (Terminal){shows_progress && isatty(STDERR_FILENO), false, seconds() + 1};
    if (signal(SIGINT, catch_signal) == SIG_IGN)
        signal(SIGINT, SIG_IGN);
    signal(SIGTERM, catch_signal);
    signal(SIGALRM, die_of_caught_signal);
    signal(SIGXFSZ, SIG_IGN); // a file that may grow no further is an error like a full disk
}

int terminal_show_progress(void *user, const char *stage, double fraction) {
    static const char bar[] = "##############################";
    Terminal *terminal = user;
    if (terminal->may_draw && seconds() >= terminal->next_drawing) {
        int width = (int)sizeof bar - 1;
        fprintf(stderr, "\r%-12s [%-*.*s] %3.0f%%", stage, width, (int)(fraction * width), bar,
                100 * fraction);
        terminal->has_drawn = true;
        terminal->next_drawing = seconds() + 0.1;
    }
    return !caught_signal;
}

void terminal_end(const Terminal *terminal) {
    if (terminal->has_drawn)
        fputs("\r\033[K", stderr);
    if (caught_signal)
        die_of_caught_signal(0);
}

void terminal_print_error(const char *message) {
    fprintf(stderr, "nnferry: %s\n", message);
}

void terminal_print_usage_json(const char *message) {
    fputs("{\"status\": 2, \"error\": \"", stdout);
    for (const unsigned char *at = (const unsigned char *)message; *at; at++)
        printf(*at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    puts("\", \"notices\": []}");
}
