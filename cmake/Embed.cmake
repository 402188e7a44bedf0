# Writes a C++ file that defines embedded_files() over the given text files.
function(tpu_run_embed output)
  set(entries "")
  foreach(path IN LISTS ARGN)
    file(READ ${path} text)
    cmake_path(GET path FILENAME name)
    string(APPEND entries "{\"${name}\", R\"tpu_run_embed(${text})tpu_run_embed\"},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(WRITE ${output}.new
    "#include \"tpu_run/workers/embedded.hpp\"\n"
    "const tpu_run::EmbeddedFiles& tpu_run::embedded_files() {\n"
    "static const EmbeddedFiles files{\n${entries}};\nreturn files;\n}\n")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
endfunction()
