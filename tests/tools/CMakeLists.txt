gpucg_tests(tools_tests gpucg_tools)
