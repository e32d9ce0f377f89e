// Staged outputs, mapped inputs and paths.
#include "base/file.h"
#include "base/output.h"
#include "support/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void leave_folder(void *folder) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

// Makes an empty folder the current one, for as long as the context lives.
static void enter_empty_folder(Context *context) {
    char *folder = mkdtemp((char *)string_copy(context->arena, P_tmpdir "/nnferry-XXXXXX"));
    assert_true(folder && chdir(folder) == 0);
    context_defer(context, leave_folder, folder);
}

static void put_file(const char *path, const char *contents) {
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(contents, file) >= 0 && fclose(file) == 0);
}

static void assert_file_holds(const char *path, const char *wanted) {
    char contents[64] = "";
    FILE *file = fopen(path, "r");
    assert_true(file && fread(contents, 1, sizeof contents - 1, file) && fclose(file) == 0);
    assert_string_equal(contents, wanted);
}

static void stage_three_files(Context *context) {
    output_write(output_create(context, "old"), "changed", 7);
    output_write(output_create(context, "new"), "new", 3);
    output_write(output_create_in_package(context, "package", "a/b"), "deep", 4);
    assert_true(bytes_are(file_map(context, "old"), "changed"));
    assert_true(folder_exists(context, "package") && file_exists(context, "package/a/b"));
}

TEST(nothing_changes_before_the_commit) {
    enter_empty_folder(context);
    put_file("old", "kept");
    run_in_context(stage_three_files);
    assert_int_equal(folder_list(context, ".").count, 1);
    assert_file_holds("old", "kept");

    stage_three_files(context);
    outputs_commit(context);
    assert_int_equal(folder_list(context, ".").count, 3);
    assert_file_holds("old", "changed");
    assert_file_holds("package/a/b", "deep");
}

TEST(outputs_are_aligned_and_patched) {
    enter_empty_folder(context);
    Output *output = output_create(context, "file");
    output_write(output, "abc", 3);
    output_align(output, 200);
    output_align(output, 200);
    output_patch(output, 1, "X", 1);
    assert_int_equal(output_size(output), 200);
    outputs_commit(context);
    assert_file_holds("file", "aXc");
}

TEST(an_input_is_never_replaced) {
    enter_empty_folder(context);
    put_file("model", "precious");
    assert_int_equal(symlink("model", "link"), 0);
    file_map(context, "model");
    ASSERT_FAILS(context, output_create(context, "./model"), "is an input");
    ASSERT_FAILS(context, output_create(context, "link"), "is an input");
    ASSERT_FAILS(context, output_create(context, "."), "not a regular file");
    ASSERT_FAILS(context, output_create(context, "missing/file"), "No such file");
}

TEST(what_is_no_model_is_named) {
    enter_empty_folder(context);
    put_file("pointer", "version https://git-lfs.github.com/spec/v1\n");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    ASSERT_FAILS(context, file_map(context, "pointer"), "git lfs pull");
    ASSERT_FAILS(context, file_map(context, "pipe"), "not a regular file");
    ASSERT_FAILS(context, file_map(context, "."), "it is a folder");
    ASSERT_FAILS(context, file_map(context, "missing"), "can't read 'missing'");
}

TEST(a_model_stays_inside_its_folder) {
    enter_empty_folder(context);
    assert_int_equal(mkdir("model", 0700), 0);
    put_file("model-other", "outside");
    assert_int_equal(symlink("../model-other", "model/link"), 0);
    assert_string_equal(path_inside(context, "model", "./a..b/c"), "model/a..b/c");
    ASSERT_FAILS(context, path_inside(context, "model", "../model-other"), "outside");
    ASSERT_FAILS(context, path_inside(context, "model", "a/../../model-other"), "outside");
    ASSERT_FAILS(context, path_inside(context, "model", "/model-other"), "outside");
    ASSERT_FAILS(context, path_inside(context, "model", "link"), "outside");
}

TEST(paths_come_apart) {
    assert_string_equal(path_name("a.b/c.d.e"), "c.d.e");
    assert_string_equal(path_ending("a.b/c.d.e"), ".e");
    assert_string_equal(path_ending("a.b/c"), "");
    assert_string_equal(path_folder(context, "c"), ".");
    assert_string_equal(path_folder(context, "/c"), "/");
    assert_string_equal(path_join(context, "/", "c"), "/c");
    assert_string_equal(path_with_ending(context, "a.b/c", ".h"), "a.b/c.h");
}

RUN_TESTS(cmocka_unit_test(nothing_changes_before_the_commit),
          cmocka_unit_test(outputs_are_aligned_and_patched),
          cmocka_unit_test(an_input_is_never_replaced), cmocka_unit_test(what_is_no_model_is_named),
          cmocka_unit_test(a_model_stays_inside_its_folder), cmocka_unit_test(paths_come_apart))
