cmake_minimum_required(VERSION 3.25)
project(gpucg VERSION 0.1.0 LANGUAGES C CXX)

option(BUILD_TESTING "Build the tests, which need GoogleTest and RapidCheck" ON)
option(GPUCG_PYTHON_PACKAGE "Build the Python package, which needs Python's headers" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# The evaluator and the simulator round each operation, as the kernels do.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# Clang blames the caller of std::stable_sort for a deprecated call inside libstdc++ 12.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

find_package(fmt REQUIRED)
find_package(TBB REQUIRED)

# Makes a folder a library. A target sees only the headers of the folders that it links, so an
# include that goes the wrong way fails to build.
function(gpucg_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name}/*.cpp)
  set(view ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${view}/${name} SYMBOLIC)
  add_library(gpucg_${name} STATIC ${sources})
  target_include_directories(gpucg_${name} PUBLIC ${view})
endfunction()

foreach(folder ir runtime lower sched backends tools)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
