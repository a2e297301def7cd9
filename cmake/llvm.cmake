# Finds LLVM and SLEEF, and sets STEPPE_CODEGEN_LIBRARIES.

# LLVM's CMake package insists on libraries that the parts we link never call, so ask llvm-config instead.
find_program(STEPPE_LLVM_CONFIG NAMES llvm-config-22 llvm-config HINTS /usr/lib/llvm-22/bin)
if(NOT STEPPE_LLVM_CONFIG)
  message(FATAL_ERROR "LLVM 22 was not found. Install it with its static libraries (Debian: llvm-22-dev), "
                      "or pass -DSTEPPE_LLVM_CONFIG=/path/to/llvm-config.")
endif()

function(steppe_ask_llvm result)
  execute_process(COMMAND ${STEPPE_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer ERROR_VARIABLE error
                  RESULT_VARIABLE status OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "Steppe needs LLVM 22's static libraries with the X86 target (Debian: llvm-22-dev), "
                        "but ${STEPPE_LLVM_CONFIG} failed: ${error}")
  endif()
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

steppe_ask_llvm(llvm_version --version)
if(NOT llvm_version MATCHES "^22\\.")
  message(FATAL_ERROR "Steppe needs LLVM 22 (Debian: llvm-22-dev), but ${STEPPE_LLVM_CONFIG} is ${llvm_version}. "
                      "Pass -DSTEPPE_LLVM_CONFIG=/path/to/llvm-config to choose another.")
endif()
steppe_ask_llvm(llvm_headers --includedir)
steppe_ask_llvm(llvm_archives --link-static --libfiles scalaropts x86codegen)

find_library(STEPPE_ZLIB_LIBRARY NAMES z libz.so.1)
find_library(STEPPE_ZSTD_LIBRARY NAMES zstd libzstd.so.1)
if(NOT STEPPE_ZLIB_LIBRARY OR NOT STEPPE_ZSTD_LIBRARY)
  message(FATAL_ERROR "LLVM needs zlib and Zstandard (Debian: zlib1g-dev and libzstd-dev), and one was not found.")
endif()

find_library(STEPPE_SLEEF_LIBRARY sleef)
if(NOT STEPPE_SLEEF_LIBRARY)
  message(FATAL_ERROR "SLEEF was not found. Install it (Debian: libsleef-dev), "
                      "or pass -DSTEPPE_SLEEF_LIBRARY=/path/to/libsleef.so.")
endif()

add_library(steppe_llvm INTERFACE)
target_include_directories(steppe_llvm SYSTEM INTERFACE ${llvm_headers})
target_link_libraries(steppe_llvm INTERFACE ${llvm_archives} ${STEPPE_ZLIB_LIBRARY} ${STEPPE_ZSTD_LIBRARY}
                                            ${CMAKE_DL_LIBS})
# JAX and Triton bring their own LLVM into the process, so ours must stay hidden.
target_link_options(steppe_llvm INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

# The kernel cache tells one build of the code generator from another by this.
add_library(steppe_build_id INTERFACE)
target_link_options(steppe_build_id INTERFACE LINKER:--build-id=sha1)

set(STEPPE_CODEGEN_LIBRARIES steppe_llvm steppe_build_id ${STEPPE_SLEEF_LIBRARY})
