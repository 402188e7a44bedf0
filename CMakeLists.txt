cmake_minimum_required(VERSION 3.25)
project(tpu-run VERSION 0.2.1 LANGUAGES CXX)

option(TPU_RUN_STATIC "Link statically, so that the binary runs on older hosts" ON)
option(TPU_RUN_FUZZ "Build the fuzzer; needs clang" OFF)
set(TPU_RUN_SANITIZE "" CACHE STRING "For the tests: address,undefined or thread")
option(BUILD_TESTING "Build the unit tests" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections
                    -fdata-sections -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)

if(TPU_RUN_SANITIZE)
  include(cmake/Sanitize.cmake)
endif()
include(cmake/Libraries.cmake)
include(cmake/Embed.cmake)
include(cmake/JoinPython.cmake)

file(GLOB carried_files CONFIGURE_DEPENDS src/workers/python/*.py src/cloud/*.sh src/cloud/*.json
     src/cli/shell/* src/report/*.css)
tpu_run_join_python(${PROJECT_SOURCE_DIR}/src/workers/python/tpu_run ${PROJECT_BINARY_DIR}/tpu_run.py)
tpu_run_embed(${PROJECT_BINARY_DIR}/embedded_files.cpp ${carried_files} ${PROJECT_BINARY_DIR}/tpu_run.py)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/cli/main\\.cpp$")
add_library(tpu_run STATIC ${sources} ${PROJECT_BINARY_DIR}/embedded_files.cpp)
target_include_directories(tpu_run PUBLIC include)
target_link_libraries(tpu_run PUBLIC tpu_run_libraries)
target_compile_definitions(tpu_run PUBLIC TPU_RUN_VERSION="${PROJECT_VERSION}")
# A fused multiply-add would make the native worker's floats depend on the processor.
target_compile_options(tpu_run PUBLIC -ffp-contract=off)
target_precompile_headers(tpu_run PRIVATE <tpu_run/os/json_conversions.hpp> <fmt/core.h> <chrono>
                          <condition_variable> <filesystem> <future> <set> <thread>)

add_executable(tpu-run src/cli/main.cpp)
target_link_libraries(tpu-run PRIVATE tpu_run)
target_precompile_headers(tpu-run REUSE_FROM tpu_run)
target_link_options(tpu-run PRIVATE -Wl,--gc-sections $<$<BOOL:${TPU_RUN_STATIC}>:-static>
                    $<$<CONFIG:Release>:-s>)
add_subdirectory(packaging)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TPU_RUN_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
