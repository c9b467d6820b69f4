gpucg_tests(loop_tests gpucg_ir)
