from importlib import import_module
from importlib.resources import files
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

PROTOS = Path(__file__).parents[2] / "proto"


def without_json_names(messages):
    for message in messages:
        for field in message.field:
            field.ClearField("json_name")
        without_json_names(message.nested_type)


def test_the_generated_code_is_that_of_the_protos(tmp_path):
    sources = sorted(str(path) for path in PROTOS.glob("gridtide/v1/*.proto"))
    includes = [f"-I{PROTOS}", f"-I{files('grpc_tools') / '_proto'}"]
    assert sources and protoc.main(["protoc", *includes, f"-o{tmp_path / 'set'}", *sources]) == 0
    for wanted in FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file:
        without_json_names(wanted.message_type)
        module = import_module(wanted.name.removesuffix(".proto").replace("/", ".") + "_pb2")
        assert FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb) == wanted, "run python/generate"
