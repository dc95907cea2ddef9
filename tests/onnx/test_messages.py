import numpy as np
import onnx
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from imagerec.onnx import messages

INTEGERS = st.integers(-(2**63), 2**63 - 1)


@given(arrays(st.sampled_from(["<f4", ">f4", "i1", "i8"]), array_shapes(min_dims=0)), st.text())
def test_onnx_reads_our_tensors(array, name):
    tensor = onnx.TensorProto.FromString(messages.tensor(name, array.T))
    assert tensor.name == name
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor), array.T)


@given(INTEGERS, st.floats(width=32, allow_nan=False), st.lists(INTEGERS))
def test_onnx_reads_our_nodes(integer, real, integers):
    attributes = {"integer": integer, "real": real, "integers": integers}
    node = onnx.NodeProto.FromString(messages.node("com.own.Op", ["x", ""], ["y"], attributes))
    assert (node.domain, node.op_type, node.input, node.output) == (
        "com.own",
        "Op",
        ["x", ""],
        ["y"],
    )
    assert {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute} == attributes


@given(st.dictionaries(st.text(), st.text(max_size=300)))
def test_onnx_reads_our_metadata(metadata):
    model = onnx.load_from_string(messages.model(b"", {"": 17}, metadata))
    assert {entry.key: entry.value for entry in model.metadata_props} == metadata
