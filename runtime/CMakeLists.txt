gpucg_folder(runtime)
find_package(Threads REQUIRED)
target_link_libraries(gpucg_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
