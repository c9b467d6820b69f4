add_library(gpucg_math_measure STATIC accuracy.cpp elementwise.cpp samples.cpp)
target_include_directories(gpucg_math_measure PUBLIC ..)
target_link_libraries(gpucg_math_measure PUBLIC gpucg_backends)

add_executable(gpucg_math_error main.cpp)
target_link_libraries(gpucg_math_error PRIVATE gpucg_math_measure)
