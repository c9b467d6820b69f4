gpucg_tests(lower_tests gpucg_lower)
