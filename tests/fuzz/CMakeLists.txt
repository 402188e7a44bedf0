# Only the layers that parse, since each file is built again with the sanitizers.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB parsers CONFIGURE_DEPENDS ${src}/os/*.cpp ${src}/config/*.cpp ${src}/dossier/*.cpp
     ${src}/launch/metrics/*.cpp ${src}/remote/wire/*.cpp ${src}/cloud/reply.cpp)
add_executable(fuzz_parsers parsers.cpp ${parsers})
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(fuzz_parsers PRIVATE ${sanitizers} -O0 -gline-tables-only)
target_link_options(fuzz_parsers PRIVATE ${sanitizers})
target_include_directories(fuzz_parsers PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(fuzz_parsers PRIVATE TPU_RUN_VERSION="${PROJECT_VERSION}")
target_link_libraries(fuzz_parsers PRIVATE tpu_run_libraries)
target_precompile_headers(fuzz_parsers PRIVATE <nlohmann/json.hpp> <fmt/core.h> <filesystem>)
