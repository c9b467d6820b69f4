gpucg_folder(lower)
target_link_libraries(gpucg_lower PUBLIC gpucg_ir)
