"""Both protobuf encodings, against the protobuf package, on tests/support/sample_schema.h."""

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from support.schema import schema_faults

FIELDS = """
    optional string name, optional int32 small 7, optional uint64 large, optional sint32 zigzag,
    optional sfixed32 fixed, optional float float 1e-5, optional double wide,
    optional bool flag true, optional enum colour GREEN, optional bytes data,
    optional string filler constant, optional message inner, repeated message children,
    repeated int64 sizes, repeated float floats, repeated double doubles, repeated string names,
    repeated bool flags, repeated bytes blobs, repeated fixed64 words, optional string comment
"""
CLEAN = r"""
name: "a\"b\n\303\274" small: -16 large: 18446744073709551615 zigzag: -2147483648 fixed: -3
float: 1.5 wide: 0.1 flag: false colour: BLUE data: "\000\377"
inner { small: 0 filler: "" inner { } }
children { sizes: 1 sizes: -9223372036854775808 } children { floats: -inf floats: 0.002 }
doubles: 1e300 names: "x" names: "" flags: true flags: false blobs: "" words: 5
"""
TYPED = (
    '\ufeff# a comment\r\nname\t\'a"b\' "\\n\\u00fc", small : - 0x10; large:0xFFFFFFFFFFFFFFFF\r\n'
    "zigzag: -2147483648 fixed: -03 float: 15e-1F wide: .1 flag: f colour: -2 data: '\\0\\xff'\r\n"
    "inner: <small:0,filler:'',inner{}>  comment { any: [1, 'x', {}] } [an.extension/x]: 1\r\n"
    "children: [{sizes: [1, -9223372036854775808]}, <floats: [-Infinity, 2E-3f] sizes: []>]\r\n"
    "doubles: 1e+300 names: ['x', ''] flags: [True, 0] blobs: '' words: 5 # no last newline"
)


def sample_class(fields=FIELDS):
    file = descriptor_pb2.FileDescriptorProto(name="sample.proto")
    colours = file.enum_type.add(name="Colour")
    for name, number in {"RED": 0, "GREEN": 1, "BLUE": -2}.items():
        colours.value.add(name=name, number=number)
    message = file.message_type.add(name="Sample")
    for number, declaration in enumerate(fields.split(","), 1):
        label, kind, name, *default = declaration.split()
        message.field.add(
            name=name,
            number=number,
            label=f"LABEL_{label.upper()}",
            type=f"TYPE_{kind.upper()}",
            type_name={"enum": ".Colour", "message": ".Sample"}.get(kind),
            default_value=default[0] if default else None,
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Sample"))


Sample = sample_class()
WANTED = text_format.Parse(CLEAN, Sample())


@pytest.mark.parametrize("text", [CLEAN, TYPED, TYPED.replace("\r\n", "\r")])
def test_text_to_binary(transcode, text):
    assert Sample.FromString(transcode("proto-parse", text.encode())) == WANTED


def test_binary_to_text_unpacked_packed_and_merged(transcode):
    data = WANTED.SerializeToString() + transcode("proto-parse", CLEAN.encode())
    data += Sample(inner=Sample(large=1)).SerializeToString()
    assert text_format.Parse(transcode("proto-print", data), Sample()) == Sample.FromString(data)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("small: 1\n  small: 2", "line 2, column 3: 'small' is given twice"),
        ("small: 2147483648", "column 8: expected a whole number within range for 'small'"),
        ("small: 1.5", "but found '1.5'"),
        ("large: -1", "within range"),
        ("wide: 1,5", "line 1, column 10"),
        ("colour: PINK", "one of RED, GREEN, BLUE"),
        ("flag: yes", "true or false"),
        ("name: bare", "text in quotes"),
        ("name: 'open\n'", "line 1, column 7: a string has no closing quote"),
        ("name: '\\q'", "escape"),
        ("name: 'a\\0b'", "zero byte"),
        ("\ninner {\n", "'}' to close the block of line 2"),
        ("inner { >", "the name of a field"),
        ("sizes: [1 2]", "',' or ']'"),
        ("inner {" * 200, "limit of 100"),
        ("unknown {" * 200, "limit of 100"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_bad_text_is_located(transcode, text, message):
    with pytest.raises(ValueError, match=message):
        transcode("proto-parse", text.encode())


def test_bad_binary_is_refused(transcode):
    with pytest.raises(ValueError, match="cut short"):
        transcode("proto-print", WANTED.SerializeToString()[:-1])
    with pytest.raises(ValueError, match="'name' has the wrong type"):
        transcode("proto-print", b"\x08\x01")
    data = b""
    for _ in range(101):
        data = b"\x62" + Sample(data=data).SerializeToString()[1:]
    with pytest.raises(ValueError, match="limit of 100"):
        transcode("proto-print", data)


def test_the_schema_check_sees_a_wrong_type_default_and_label():
    def faults(fields):
        descriptor = sample_class(fields).DESCRIPTOR
        return list(schema_faults("support/sample_schema.h", "Sample", descriptor))

    assert faults(FIELDS) == []
    changed = FIELDS.replace("small 7", "small 8").replace("sint32", "int32")
    assert faults(changed.replace("repeated fixed64", "optional fixed64")) == [
        "Sample.small should default to 8",
        "Sample.zigzag has type 17, not 5",
        "Sample.words should not be repeated",
    ]
