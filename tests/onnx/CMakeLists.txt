hone_test(onnx_test hone_onnx onnx_proto)
