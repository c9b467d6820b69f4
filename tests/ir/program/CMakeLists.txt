gpucg_tests(program_tests gpucg_ir)
