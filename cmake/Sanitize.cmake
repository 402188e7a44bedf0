# Every program of this build reports to sanitizer-reports/, where the tests look.
set(TPU_RUN_STATIC OFF)
add_compile_options(-fsanitize=${TPU_RUN_SANITIZE} -fno-sanitize-recover=undefined -O1 -g1
                    -D_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=${TPU_RUN_SANITIZE})
add_library(sanitizer_options OBJECT tests/sanitizer_options.cpp)
target_compile_definitions(sanitizer_options PRIVATE
                           TPU_RUN_SANITIZER_REPORTS="${PROJECT_BINARY_DIR}/sanitizer-reports")
link_libraries($<TARGET_OBJECTS:sanitizer_options>)
