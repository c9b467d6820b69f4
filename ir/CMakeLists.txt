gpucg_folder(ir)
target_link_libraries(gpucg_ir PUBLIC fmt::fmt TBB::tbb)
