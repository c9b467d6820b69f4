gpucg_tests(index_tests gpucg_ir)
