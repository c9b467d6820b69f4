gpucg_tests(runtime_tests gpucg_backends)
target_include_directories(runtime_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests/ir/program)
