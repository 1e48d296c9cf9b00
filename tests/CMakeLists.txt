foreach(folder IN ITEMS core/ir core/language core/reference core/target core/schedule core/rules
                        core/search core/runtime compiler onnx database server worker fuzz end_to_end python)
  add_subdirectory(${folder})
endforeach()
