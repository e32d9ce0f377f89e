// Prints the tables of TFLite's builtins, options and tensor types as JSON.
#include "formats/tflite/schema.h"

#include <stdio.h>
#include <string.h>

static void print_builtin(int code, const BuiltinInfo *info) {
    static const char *const kinds[] = {"byte", "int", "float", "vector", "vector", "vector"};
    const OptionTable *table = info->options;
    printf(
        "{\"name\": \"%s\", \"code\": %d, \"options\": \"%s\", \"union_type\": %d, \"fields\": [",
        info->name, code, table->name, table->union_type);
    for (int slot = 0; slot < table->field_count; slot++) {
        const OptionField *field = &table->fields[slot];
        printf("%s[\"%s\", \"%s\", %d]", slot ? ", " : "", field->name, kinds[field->kind],
               field->otherwise);
    }
    printf("]}");
}

int main(void) {
    const char *separator = "";
    printf("{\"builtins\": [");
    for (int code = INT16_MIN; code <= INT16_MAX; code++) {
        if (tflite_builtin(code)) {
            printf("%s", separator);
            print_builtin(code, tflite_builtin(code));
            separator = ",\n";
        }
    }
    printf("],\n\"types\": [");
    for (int code = 0; strcmp(tflite_tensor_type_name(code), "unknown") != 0; code++)
        printf("%s\"%s\"", code ? ", " : "", tflite_tensor_type_name(code));
    printf("]}\n");
    return 0;
}
