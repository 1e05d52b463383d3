"""TensorFlow's messages, in a pool of our own so that they cannot clash with TensorFlow's."""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from foretell.costgraph.model import REFERENCE_OFFSET, DataType

Proto = Any
"""A message of a class that is made at run time."""

# Each field is NUMBER:NAME:TYPE, with a star if it is repeated. A map is written as its entries.
_COMPLETE = {
    "CostGraphDef": "1:node:Node* 2:cost:AggregatedCost*",
    "Node": """1:name:string 2:device:string 3:id:int32 4:input_info:InputInfo*
        5:output_info:OutputInfo* 6:temporary_memory_size:int64 7:is_final:bool
        8:control_input:int32* 9:compute_cost:int64 10:host_temp_memory_size:int64
        11:device_temp_memory_size:int64 12:persistent_memory_size:int64 14:compute_time:int64
        15:memory_time:int64 16:device_persistent_memory_size:int64 17:inaccurate:bool""",
    "InputInfo": "1:preceding_node:int32 2:preceding_port:int32",
    "OutputInfo": "1:size:int64 2:alias_input_port:int64 3:shape:Shape 4:dtype:DataType",
    "Shape": "2:dim:Dim* 3:unknown_rank:bool",
    "Dim": "1:size:int64 2:name:string",
    "AggregatedCost": "1:cost:float 2:dimension:string",
    "RunMetadata": """1:step_stats:StepStats 2:cost_graph:CostGraphDef 3:partition_graphs:GraphDef*
        4:function_graphs:FunctionGraphs* 5:session_metadata:SessionMetadata""",
    "SessionMetadata": "1:name:string 2:version:int64",
    "StepStats": "1:dev_stats:DeviceStepStats*",
    "DeviceStepStats": "1:device:string 2:node_stats:NodeExecStats* 3:thread_names:ThreadName*",
    "ThreadName": "1:key:uint32 2:value:string",
    "NodeExecStats": """1:node_name:string 2:all_start_micros:int64 3:op_start_rel_micros:int64
        4:op_end_rel_micros:int64 5:all_end_rel_micros:int64 6:memory:AllocatorMemoryUsed*
        7:output:NodeOutput* 8:timeline_label:string 9:scheduled_micros:int64 10:thread_id:uint32
        11:referenced_tensor:AllocationDescription* 12:memory_stats:MemoryStats
        13:all_start_nanos:int64 14:op_start_rel_nanos:int64 15:op_end_rel_nanos:int64
        16:all_end_rel_nanos:int64 17:scheduled_nanos:int64""",
    "AllocatorMemoryUsed": """1:allocator_name:string 2:total_bytes:int64 3:peak_bytes:int64
        4:live_bytes:int64 5:allocator_bytes_in_use:int64 6:allocation_records:AllocationRecord*""",
    "AllocationRecord": "1:alloc_micros:int64 2:alloc_bytes:int64",
    "NodeOutput": "1:slot:int32 3:tensor_description:TensorDescription",
    "TensorDescription": """1:dtype:DataType 2:shape:Shape
        4:allocation_description:AllocationDescription""",
    "AllocationDescription": """1:requested_bytes:int64 2:allocated_bytes:int64
        3:allocator_name:string 4:allocation_id:int64 5:has_single_reference:bool 6:ptr:uint64""",
    "MemoryStats": """1:temp_memory_size:int64 2:device_temp_memory_size:int64
        3:persistent_memory_size:int64 4:device_persistent_memory_size:int64
        5:persistent_tensor_alloc_ids:int64* 6:device_persistent_tensor_alloc_ids:int64*""",
}
# Only the fields that we read.
_PARTIAL = {
    "GraphDef": "1:node:NodeDef* 4:versions:VersionDef",
    "VersionDef": "1:producer:int32",
    "NodeDef": "1:name:string 2:op:string 3:input:string* 4:device:string 5:attr:Attr*",
    "Attr": "1:key:string 2:value:AttrValue",
    "AttrValue": "2:s:bytes",
    "FunctionGraphs": """1:partition_graphs:GraphDef* 2:pre_optimization_graph:GraphDef
        3:post_optimization_graph:GraphDef""",
    "MetaGraphDef": "2:graph_def:GraphDef",
    "SavedModel": "1:saved_model_schema_version:int64 2:meta_graphs:MetaGraphDef*",
    "Event": "2:step:int64 5:summary:Summary 8:tagged_run_metadata:TaggedRunMetadata",
    "TaggedRunMetadata": "1:tag:string 2:run_metadata:bytes",
    "Summary": "1:value:SummaryValue*",
    "SummaryValue": "1:tag:string 8:tensor:Tensor 9:metadata:SummaryMetadata",
    "Tensor": "8:string_val:bytes*",
    "SummaryMetadata": "1:plugin_data:PluginData",
    "PluginData": "1:plugin_name:string",
    # Enough of other profiles to tell what they are.
    "XSpace": "1:planes:XPlane*",
    "XPlane": "2:name:string",
    "ProfileProto": "1:nodes:ProfileEntry*",
    "ProfileEntry": "2:value:ProfileNode",
    "ProfileNode": "9:op:string",
    "Pprof": "1:sample_type:bytes* 6:strings:bytes*",
    "Trace": "1:packet:TracePacket*",
    "TracePacket": "10:sequence:uint32 11:track_event:bytes",
}
_MAP_ENTRIES = {
    "Attr": ("NodeDef", "AttrEntry"),
    "ThreadName": ("DeviceStepStats", "ThreadNamesEntry"),
}


def _describe() -> descriptor_pb2.FileDescriptorProto:
    file = descriptor_pb2.FileDescriptorProto(name="cost_graph.proto", syntax="proto3")
    types = file.enum_type.add(name="DataType")
    for kind in DataType:
        types.value.add(name=f"DT_{kind.name}", number=kind)
        if kind:
            types.value.add(name=f"DT_{kind.name}_REF", number=kind + REFERENCE_OFFSET)
    tables = _COMPLETE | _PARTIAL
    messages = {x: file.message_type.add(name=x) for x in tables if x not in _MAP_ENTRIES}
    for name, (owner, nested) in _MAP_ENTRIES.items():
        messages[name] = messages[owner].nested_type.add(name=nested, options={"map_entry": True})
    for name, fields in tables.items():
        for entry in fields.split():
            number, field_name, written = entry.split(":")
            field = messages[name].field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if "*" in written else field.LABEL_OPTIONAL
            type_name = written.rstrip("*")
            if type_name.islower():
                field.type = getattr(field, f"TYPE_{type_name.upper()}")
            else:
                field.type = field.TYPE_ENUM if type_name == "DataType" else field.TYPE_MESSAGE
                field.type_name = "." + ".".join(_MAP_ENTRIES.get(type_name, [type_name]))
    return file


_POOL = descriptor_pool.DescriptorPool()
_POOL.AddSerializedFile(_describe().SerializeToString())


def new(message: str) -> Proto:
    """An empty message of the class with that name."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(message))()


def parsed(message: str, data: bytes) -> Proto | None:
    result = new(message)
    try:
        result.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        return None
    return result
