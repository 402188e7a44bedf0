# What every package holds. Built alone, it takes a finished binary and compiles nothing.
cmake_minimum_required(VERSION 3.25)
project(tpu-run-files LANGUAGES NONE)

set(TPU_RUN_BINARY "$<TARGET_FILE:tpu-run>" CACHE STRING "The binary to install")
set(TPU_RUN_MODULE_DIR share/tpu-run CACHE STRING "Where tpu_run.py goes")
set(TPU_RUN_ZSH_DIR share/zsh/site-functions CACHE STRING "Where zsh's completion goes")
set(source ${CMAKE_CURRENT_SOURCE_DIR}/..)
set(bin bin)
set(data "")
if(SKBUILD)
  set(bin ${SKBUILD_SCRIPTS_DIR})
  set(data ${SKBUILD_DATA_DIR}/)
  set(TPU_RUN_MODULE_DIR .)
endif()

# Installs what `tpu-run generate` prints, so that no file can disagree with the binary.
function(install_generated what name folder)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name})
  install(CODE "execute_process(COMMAND \"${TPU_RUN_BINARY}\" generate ${what}
                                OUTPUT_FILE \"${file}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${file} DESTINATION ${folder})
endfunction()

install(PROGRAMS ${TPU_RUN_BINARY} DESTINATION ${bin})
install_generated(module tpu_run.py ${TPU_RUN_MODULE_DIR})
install_generated(schema tpu-run.schema.json ${data}share/tpu-run)
install_generated(man tpu-run.1 ${data}share/man/man1)
install_generated(bash tpu-run ${data}share/bash-completion/completions)
install_generated(zsh _tpu-run ${data}${TPU_RUN_ZSH_DIR})

set(manual ${data}share/doc/tpu-run)
install(FILES ${source}/README.md ${source}/CHANGELOG.md DESTINATION ${manual})
install(FILES ${source}/LICENSE DESTINATION ${manual} RENAME copyright)
install(DIRECTORY ${source}/docs ${source}/configs DESTINATION ${manual}
        PATTERN runs EXCLUDE PATTERN __pycache__ EXCLUDE PATTERN .venv EXCLUDE)

# The binary holds these libraries, so their notices travel with it.
foreach(library libboost1.*-dev libc6-dev libcli11-dev libfmt-dev librandom123-dev libre2-dev
                libspdlog-dev libssl-dev nlohmann-json3-dev)
  file(GLOB notices /usr/share/doc/${library}/copyright)
  foreach(notice IN LISTS notices)
    string(REGEX REPLACE ".*/(.*)-dev/copyright" "\\1" name ${notice})
    file(REAL_PATH ${notice} notice)
    install(FILES ${notice} DESTINATION ${manual}/libraries RENAME ${name})
  endforeach()
endforeach()
