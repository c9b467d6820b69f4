gpucg_tests(sched_tests gpucg_tools)
