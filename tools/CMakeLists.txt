find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The library is all of this folder but the command line.
gpucg_folder(tools)
get_target_property(library_sources gpucg_tools SOURCES)
list(FILTER library_sources EXCLUDE REGEX "/cli/[^/]*$")
set_target_properties(gpucg_tools PROPERTIES SOURCES "${library_sources}")
target_link_libraries(gpucg_tools
  PUBLIC gpucg_lower gpucg_sched gpucg_backends
  PRIVATE nlohmann_json::nlohmann_json)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(gpucg ${cli_sources})
target_link_libraries(gpucg PRIVATE gpucg_tools CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/arguments.cpp PROPERTIES
  COMPILE_DEFINITIONS GPUCG_VERSION="${PROJECT_VERSION}")
