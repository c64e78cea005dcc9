"""The protocol buffers of .pdmodel and .pdiparams, as far as inference needs them."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A star marks a repeated field. Lists of messages stay bytes, so that they can be counted first.
_FIELDS = {
    "Program": "1 blocks bytes*",
    "Block": "1 index int32, 2 parent int32, 3 variables bytes*, 4 ops bytes*",
    "Variable": "1 name string, 2 type Type, 3 persistable bool",
    "Type": "1 kind int32, 3 dense Holder, 4 array Holder",
    "Holder": "1 tensor Tensor",
    "Tensor": "1 element int32, 2 dims int64*",
    "Op": "1 inputs bytes*, 2 outputs bytes*, 3 type string, 4 attributes bytes*",
    "Slot": "1 name string, 2 variables string*",
    "Attribute": "1 name string, 2 kind int32, 3 int int32, 4 float float, 5 string bytes, "
    "6 ints int32*, 7 floats float*, 8 strings bytes*, 10 bool bool, 11 bools bool*, "
    "12 block int32, 13 long int64, 14 blocks int32*, 15 longs int64*, 16 doubles double*, "
    "17 variable string, 18 variables string*, 19 double double, 20 scalar Scalar, "
    "21 scalars Scalar*",
    "Scalar": "1 kind int32, 2 bool bool, 3 long int64, 4 double double",
}
ATTRIBUTE_KINDS = (
    *("int", "float", "string", "ints", "floats", "strings", "bool", "bools", "block", "long"),
    *("blocks", "longs", "doubles", "variable", "variables", "double", "scalar", "scalars"),
)
"""The field that holds an attribute's value, by its `kind`."""
DENSE_TENSOR, TENSOR_ARRAY = 7, 13


def _classes() -> dict[str, Any]:
    # proto3 checks that strings are UTF-8, where proto2 would hand out bytes.
    file = descriptor_pb2.FileDescriptorProto(name="paddle", syntax="proto3")
    codes = descriptor_pb2.FieldDescriptorProto
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, key, kind in map(str.split, fields.split(",")):
            label = codes.LABEL_REPEATED if kind.endswith("*") else codes.LABEL_OPTIONAL
            field = message.field.add(name=key, number=int(number), label=label)
            if (kind := kind.rstrip("*")) in _FIELDS:
                field.type, field.type_name = codes.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(codes, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _FIELDS
    }


MESSAGES = _classes()
