# test_model_gpu.py puts this folder on the library path of the command.
add_library(model_gpu MODULE libcuda.cpp)
set_target_properties(model_gpu PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/model_gpu)
# Its functions spell the opaque handles with types of their own.
target_compile_options(model_gpu PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
