llvm_map_components_to_libnames(llvm_libraries
  NVPTXCodeGen NVPTXDesc NVPTXInfo TransformUtils)

gpucg_folder(backends)
target_link_libraries(gpucg_backends PUBLIC gpucg_ir gpucg_runtime PRIVATE ${llvm_libraries})
target_include_directories(gpucg_backends SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# LLVM names shared libraries, such as Z3, that these components never call.
target_link_options(gpucg_backends INTERFACE LINKER:--as-needed LINKER:--gc-sections)
