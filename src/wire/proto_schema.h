// Declaring a protobuf schema. One list per message yields its C struct and its table, both in the
// format's own header:
//
//     #define POOL_METHODS(X) X(POOL_MAX, 0) X(POOL_AVE, 1)
//     PROTO_ENUM(PoolMethod, "POOL_", POOL_METHODS) // the text format spells them MAX and AVE
//
//     PROTO_DECLARE(Net) // for a message that is used before its list
//     #define LAYER_FIELDS(X)
//         X(OPTIONAL, STRING, name, 1)
//         X(REPEATED, INT64, dim, 2)
//         X(OPTIONAL, FLOAT, eps, 3, 1e-5)                   // a default follows the number
//         X(OPTIONAL, STRING, filler, 4, .text = "constant") // a string's default
//         X(OPTIONAL, ENUM(PoolMethod), pool, 5, POOL_AVE)
//         X(OPTIONAL, MESSAGE(Net), body, 6)
//         X(OPTIONAL, BOOL, default_, 7)                     // a last underscore is dropped
//         X(IGNORED, ANY, doc_string, 8)                     // skipped, yet not "unknown"
//     PROTO_MESSAGE(Layer, LAYER_FIELDS)
//
//     type                      OPTIONAL member      REPEATED member
//     INT32, UINT64, SINT32,    int64_t              ProtoIntegers
//       FIXED32, ENUM(E), ...
//     BOOL                      bool                 ProtoBools
//     FLOAT, DOUBLE             float, double        ProtoFloats, ProtoDoubles
//     STRING                    const char *         Strings
//     BYTES                     ProtoBytes           ProtoBytesList
//     MESSAGE(M)                M *                  VECTOR(M)
//
// A map is a repeated message with `key` = 1 and `value` = 2, and a oneof is its members.
//
// Reading: `layer->has.eps` says whether the file held the field. An absent one has its default. No
// string or message is NULL: an absent message is a shared one, all defaults, not to be changed.
//
// Writing: start from zeroes. A field is written if it is neither zero nor its default, or if its
// flag is up. So use PROTO_SET where zero may be meant and the default is another value, or where
// presence matters, as in a oneof.
//
// tests/support/schema.py holds a schema against the descriptors in the format's own package.
#pragma once

#include "base/tensor.h"
#include "base/text.h"

enum { PROTO_MAX_DEPTH = 100, PROTO_MAX_FIELDS = 256 };

typedef float UnalignedFloat __attribute__((aligned(1)));
typedef double UnalignedDouble __attribute__((aligned(1)));

// ProtoBytes, ProtoFloats and ProtoDoubles borrow from a binary file. A writer may give a `tensor`
// in place of the other members: a view of any strides, which is streamed out in row-major order.
typedef struct {
    Bytes bytes;
    const Tensor *tensor;
} ProtoBytes;

typedef struct {
    UnalignedFloat *items;
    size_t count, capacity;
    const Tensor *tensor; // of float32
} ProtoFloats;

typedef struct {
    UnalignedDouble *items;
    size_t count, capacity;
    const Tensor *tensor; // of float64
} ProtoDoubles;

typedef VECTOR(int64_t) ProtoIntegers;
typedef VECTOR(bool) ProtoBools;
typedef VECTOR(ProtoBytes) ProtoBytesList;

// A field that the schema doesn't list. Text gives its name and line, a binary file its number.
typedef struct ProtoUnknown {
    struct ProtoUnknown *next;
    const char *name; // NULL in a binary file
    uint32_t number;
    int line;
} ProtoUnknown;

// The first member of every message, named `header`.
typedef struct {
    ProtoUnknown *unknown; // the last one first
    Bytes source;          // its fields as the file has them, in text or in binary
    int line;              // where the message starts in text, and otherwise zero
    bool is_absent;        // it stands in for a message that the file doesn't hold
} ProtoHeader;

#define PROTO_SET(message, field, ...)                                                             \
    ((void)((message)->field = (__VA_ARGS__)), (void)((message)->has.field = true))

// The table of a message or an enum.
#define SCHEMA(Name) Name##_schema()

// The order is that of descriptor.proto.
typedef enum {
    PROTO_ANY,
    PROTO_DOUBLE,
    PROTO_FLOAT,
    PROTO_INT64,
    PROTO_UINT64,
    PROTO_INT32,
    PROTO_FIXED64,
    PROTO_FIXED32,
    PROTO_BOOL,
    PROTO_STRING,
    PROTO_NESTED = 11,
    PROTO_BYTES,
    PROTO_UINT32,
    PROTO_ENUMERATED,
    PROTO_SFIXED32,
    PROTO_SFIXED64,
    PROTO_SINT32,
    PROTO_SINT64,
} ProtoType;

typedef struct {
    const char *name;
    int number;
} ProtoEnumValue;

typedef struct {
    size_t prefix_length; // of each name, which the text format leaves out
    const ProtoEnumValue *values;
    size_t count;
} ProtoEnum;

typedef struct ProtoSchema ProtoSchema;

typedef struct {
    const char *name;
    ProtoType type;
    bool is_repeated;
    uint16_t offset, flag_offset;
    const ProtoSchema *(*nested)(void);
    const ProtoEnum *(*enumeration)(void);
    const char *text; // the default of a string
    uint32_t number;
    double initial; // the default of anything else
} ProtoField;

struct ProtoSchema {
    const char *name;
    size_t size;
    const ProtoField *fields;
    size_t count;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.

#define PROTO_ENUM(Name, prefix, VALUES)                                                           \
    typedef enum { VALUES(PROTO_ENUM_CONSTANT) } Name;                                             \
    static inline const ProtoEnum *Name##_schema(void) {                                           \
        static const ProtoEnumValue values[] = {VALUES(PROTO_ENUM_ROW)};                           \
        static const ProtoEnum schema = {sizeof prefix - 1, values, COUNT_OF(values)};             \
        return &schema;                                                                            \
    }

#define PROTO_DECLARE(Name)                                                                        \
    typedef struct Name Name;                                                                      \
    static inline const ProtoSchema *Name##_schema(void);

#define PROTO_MESSAGE(Name, FIELDS)                                                                \
    typedef struct Name Name;                                                                      \
    struct Name {                                                                                  \
        ProtoHeader header;                                                                        \
        FIELDS(PROTO_MEMBER)                                                                       \
        struct {                                                                                   \
            FIELDS(PROTO_FLAG)                                                                     \
        } has;                                                                                     \
    };                                                                                             \
    static inline const ProtoSchema *Name##_schema(void) {                                         \
        typedef Name Self;                                                                         \
        static const ProtoField fields[] = {FIELDS(PROTO_ROW)};                                    \
        static const ProtoSchema schema = {#Name, sizeof(Self), fields, COUNT_OF(fields)};         \
        _Static_assert(COUNT_OF(fields) <= PROTO_MAX_FIELDS, "too many fields");                   \
        return &schema;                                                                            \
    }

// The rest serves the three macros above.

#define PROTO_ENUM_CONSTANT(constant, number) constant = (number),
#define PROTO_ENUM_ROW(constant, number) {#constant, number},

#define PROTO_MEMBER(label, kind, member, ...) PROTO_##label##_MEMBER(PROTO_KIND_##kind, member)
#define PROTO_FLAG(label, kind, member, ...) bool member;
#define PROTO_ROW(label, kind, member, ...)                                                        \
    {.name = #member,                                                                              \
     .flag_offset = offsetof(Self, has.member),                                                    \
     PROTO_##label##_ROW(PROTO_KIND_##kind, member),                                               \
     .number = __VA_ARGS__},

#define PROTO_OPTIONAL_MEMBER(kind, member) PROTO_ONE kind member;
#define PROTO_REPEATED_MEMBER(kind, member) PROTO_MANY kind member;
#define PROTO_IGNORED_MEMBER(kind, member)
#define PROTO_OPTIONAL_ROW(kind, member) .offset = offsetof(Self, member), PROTO_TYPE kind
#define PROTO_REPEATED_ROW(kind, member) .is_repeated = true, PROTO_OPTIONAL_ROW(kind, member)
#define PROTO_IGNORED_ROW(kind, member) .type = PROTO_ANY
// VECTOR without its comma, which would split an argument.
#define PROTO_VECTOR(Name)                                                                         \
    struct {                                                                                       \
        Name *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }
#define PROTO_ONE(One, Many, ...) One
#define PROTO_MANY(One, Many, ...) Many
#define PROTO_TYPE(One, Many, ...) .type = __VA_ARGS__

#define PROTO_KIND_INT32 (int64_t, ProtoIntegers, PROTO_INT32)
#define PROTO_KIND_INT64 (int64_t, ProtoIntegers, PROTO_INT64)
#define PROTO_KIND_UINT32 (int64_t, ProtoIntegers, PROTO_UINT32)
#define PROTO_KIND_UINT64 (int64_t, ProtoIntegers, PROTO_UINT64)
#define PROTO_KIND_SINT32 (int64_t, ProtoIntegers, PROTO_SINT32)
#define PROTO_KIND_SINT64 (int64_t, ProtoIntegers, PROTO_SINT64)
#define PROTO_KIND_FIXED32 (int64_t, ProtoIntegers, PROTO_FIXED32)
#define PROTO_KIND_FIXED64 (int64_t, ProtoIntegers, PROTO_FIXED64)
#define PROTO_KIND_SFIXED32 (int64_t, ProtoIntegers, PROTO_SFIXED32)
#define PROTO_KIND_SFIXED64 (int64_t, ProtoIntegers, PROTO_SFIXED64)
#define PROTO_KIND_BOOL (bool, ProtoBools, PROTO_BOOL)
#define PROTO_KIND_FLOAT (float, ProtoFloats, PROTO_FLOAT)
#define PROTO_KIND_DOUBLE (double, ProtoDoubles, PROTO_DOUBLE)
#define PROTO_KIND_STRING (const char *, Strings, PROTO_STRING)
#define PROTO_KIND_BYTES (ProtoBytes, ProtoBytesList, PROTO_BYTES)
#define PROTO_KIND_ENUM(Name)                                                                      \
    (int64_t, ProtoIntegers, PROTO_ENUMERATED, .enumeration = Name##_schema)
#define PROTO_KIND_MESSAGE(Name) (Name *, PROTO_VECTOR(Name), PROTO_NESTED, .nested = Name##_schema)

// NOLINTEND(bugprone-macro-parentheses)
