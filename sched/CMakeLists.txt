gpucg_folder(sched)
target_link_libraries(gpucg_sched PUBLIC gpucg_ir)
