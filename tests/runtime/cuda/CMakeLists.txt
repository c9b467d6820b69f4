add_library(stand_in_cuda MODULE stand_in/libcuda.cpp)
# Its functions spell the opaque handles with types of their own.
target_compile_options(stand_in_cuda PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)

gpucg_tests(cuda_tests gpucg_runtime ${CMAKE_DL_LIBS})
add_dependencies(cuda_tests stand_in_cuda)
target_compile_definitions(cuda_tests PRIVATE GPUCG_STAND_IN_CUDA="$<TARGET_FILE:stand_in_cuda>")

# Where NVIDIA's header is installed, the runtime's own declarations are held against it.
find_path(GPUCG_CUDA_INCLUDE cuda.h HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
if(GPUCG_CUDA_INCLUDE)
  target_include_directories(cuda_tests SYSTEM PRIVATE ${GPUCG_CUDA_INCLUDE})
endif()
