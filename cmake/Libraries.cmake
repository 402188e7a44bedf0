# Every library comes from its system package, and none needs a shared object at run time.
set(OPENSSL_USE_STATIC_LIBS ${TPU_RUN_STATIC})
find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(spdlog REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/threefry.h REQUIRED)
find_library(RE2_LIBRARY NAMES libre2.a re2 REQUIRED)

add_library(tpu_run_libraries INTERFACE)
target_link_libraries(tpu_run_libraries INTERFACE OpenSSL::Crypto Boost::headers CLI11::CLI11
                      nlohmann_json::nlohmann_json ${RE2_LIBRARY} Threads::Threads)
# spdlog's and fmt's own targets link shared objects, so src/os/log.cpp compiles both from headers.
target_include_directories(tpu_run_libraries SYSTEM INTERFACE ${RANDOM123_INCLUDE_DIR}
  $<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(tpu_run_libraries INTERFACE SPDLOG_FMT_EXTERNAL BOOST_PROCESS_USE_STD_FS)
