// Prints the protobuf schema ROOT of the header HEADER as JSON, for schema.py: the fields of every
// message that it leads to.
#include HEADER

#include <stdio.h>

static const ProtoSchema *found[1024];
static size_t found_count;

static void discover(const ProtoSchema *schema) {
    for (size_t i = 0; i < found_count; i++)
        if (found[i] == schema)
            return;
    found[found_count++] = schema;
}

static void print_field(const ProtoField *field) {
    printf("{\"name\": \"%s\", \"number\": %u, \"type\": %d, \"repeated\": %d, \"initial\": "
           "\"%.17g\", \"text\": \"%s\", \"nested\": \"%s\", \"values\": {",
           field->name, field->number, field->type, field->is_repeated, field->initial,
           field->text ? field->text : "", field->nested ? field->nested()->name : "");
    const ProtoEnum *enumeration = field->enumeration ? field->enumeration() : NULL;
    for (size_t i = 0; enumeration && i < enumeration->count; i++)
        printf("%s\"%s\": %d", i ? ", " : "",
               enumeration->values[i].name + enumeration->prefix_length,
               enumeration->values[i].number);
    printf("}}");
    if (field->nested)
        discover(field->nested());
}

int main(void) {
    discover(ROOT);
    for (size_t i = 0; i < found_count; i++) {
        printf("%s\"%s\": [", i ? "], " : "{", found[i]->name);
        for (size_t j = 0; j < found[i]->count; j++) {
            printf("%s", j ? ", " : "");
            print_field(&found[i]->fields[j]);
        }
    }
    printf("]}\n");
    return 0;
}
