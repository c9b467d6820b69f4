# Puts beside `extension` the shared libraries that a bare system lacks: TBB, fmt and zstd.
file(GET_RUNTIME_DEPENDENCIES MODULES ${extension} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|z|pthread|gcc_s|stdc\\+\\+)\\.so")

set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/gpucg/lib)
file(MAKE_DIRECTORY ${folder})
foreach(library IN LISTS libraries)
  # A wheel holds no links, so the file itself takes the name that the loader asks for.
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} file)
  file(COPY_FILE ${file} ${folder}/${name})
endforeach()
