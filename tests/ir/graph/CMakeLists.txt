gpucg_tests(graph_tests gpucg_ir)
