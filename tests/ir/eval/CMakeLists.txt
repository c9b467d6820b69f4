gpucg_tests(eval_tests gpucg_ir)
