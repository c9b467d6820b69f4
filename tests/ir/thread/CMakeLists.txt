gpucg_tests(thread_tests gpucg_ir)
