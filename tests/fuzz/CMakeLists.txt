# Only the code that parses, since each file is built again with the sanitizers.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB parsers CONFIGURE_DEPENDS ${src}/os/*.cpp ${src}/config/*.cpp ${src}/dossier/*.cpp
     ${src}/launch/metrics/*.cpp ${src}/launch/source/selection.cpp ${src}/launch/source/git.cpp
     ${src}/remote/wire/*.cpp ${src}/bucket/index.cpp ${src}/bucket/pieces.cpp
     ${src}/bucket/store.cpp ${src}/starter/script.cpp ${src}/cloud/reply.cpp)
add_executable(fuzz_parsers libfuzzer_entry.cpp parsers.cpp ${parsers})
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
# libstdc++ 12 calls functions that it has itself deprecated.
target_compile_options(fuzz_parsers PRIVATE ${sanitizers} -O0 -gline-tables-only
  -Wno-deprecated-declarations -fsanitize-address-use-after-return=never
  -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/not-instrumented.txt
  -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/sanitizer-exceptions.txt)
target_link_options(fuzz_parsers PRIVATE ${sanitizers})
target_include_directories(fuzz_parsers PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(fuzz_parsers PRIVATE TPU_RUN_VERSION="${PROJECT_VERSION}"
                           _GLIBCXX_ASSERTIONS)
target_link_libraries(fuzz_parsers PRIVATE tpu_run_libraries)
target_precompile_headers(fuzz_parsers PRIVATE <tpu_run/os/json_conversions.hpp> <fmt/core.h>
  <filesystem>)
# Optimising every file would double the build; most of a run is spent in these.
set_source_files_properties(${src}/os/json.cpp ${src}/os/text.cpp ${src}/dossier/event.cpp
                            PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
