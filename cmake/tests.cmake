find_package(GTest REQUIRED)
enable_testing()

file(GLOB support_sources CONFIGURE_DEPENDS tests/support/*.cc)
add_library(steppe_test_support STATIC ${support_sources})
target_include_directories(steppe_test_support PUBLIC tests)
target_link_libraries(steppe_test_support PUBLIC steppe_reference GTest::gmock)

# Stand-ins for NVIDIA's driver and for two versions of NVRTC.
add_library(cuda_double SHARED tests/cuda_double/driver.cc tests/cuda_double/module.cc
                               tests/cuda_double/traffic.cc tests/cuda_double/count.cc)
target_include_directories(cuda_double PRIVATE src tests)
target_link_libraries(cuda_double PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
foreach(version 12 13)
  add_library(nvrtc_double_${version} MODULE tests/cuda_double/nvrtc.cc)
  target_compile_definitions(nvrtc_double_${version} PRIVATE NVRTC_MAJOR=${version})
  set_target_properties(nvrtc_double_${version} PROPERTIES OUTPUT_NAME nvrtc SUFFIX .so.${version})
  add_dependencies(cuda_double nvrtc_double_${version})
endforeach()
foreach(double cuda_double nvrtc_double_12 nvrtc_double_13)
  target_compile_options(${double} PRIVATE -fno-sanitize=all -fvisibility=default)
  set_target_properties(${double} PROPERTIES LIBRARY_OUTPUT_DIRECTORY cuda_double)
endforeach()

add_executable(instruction_sets tests/instruction_sets.cc)
target_link_libraries(instruction_sets PRIVATE steppe_codegen)

# Every build compiles it, so that it keeps up with the readers.
add_library(fuzz_entry OBJECT tests/fuzz/readers.cc)
target_link_libraries(fuzz_entry PUBLIC steppe_stablehlo)
if(STEPPE_SANITIZE STREQUAL "fuzzer")
  # The readers alone, which spares building the compiler.
  add_executable(fuzz_readers src/cli/npy.cc src/cli/npz.cc src/compiler/saved/code.cc src/compiler/saved/container.cc
                              src/codegen/cpu/fingerprint.cc)
  target_link_libraries(fuzz_readers PRIVATE fuzz_entry steppe_kernel steppe_runtime steppe_llvm ${STEPPE_MINIZIP})
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
endif()

# One program for each folder of tests/. It links the whole compiler, unless it is known to need less.
set(base_test_needs steppe_base)
set(index_test_needs steppe_index)
set(stablehlo_test_needs steppe_stablehlo)
set(import_test_needs steppe_import -Wl,--wrap=_Znwm)
set(runtime_test_needs steppe_runtime)
set(reference_test_needs steppe_test_support)
set(codegen_test_needs steppe_codegen)
set(library_test_needs steppe_library steppe_test_support)
set(cache_test_needs steppe_compiler)
set(permission_test_needs steppe_compiler)
set(cli_test_needs steppe_cli)
set(pjrt_test_needs steppe_pjrt)

file(GLOB test_sources CONFIGURE_DEPENDS tests/*/*.cc)
foreach(source IN LISTS test_sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  if(name MATCHES "^(support|cuda_double|fuzz|gpu)$")
    continue()
  endif()
  if(NOT TARGET ${name}_test)
    if(NOT DEFINED ${name}_test_needs)
      set(${name}_test_needs steppe_compiler steppe_test_support)
    endif()
    add_executable(${name}_test tests/environment.cc)
    target_include_directories(${name}_test PRIVATE tests)
    target_link_libraries(${name}_test PRIVATE ${${name}_test_needs} GTest::gmock GTest::gtest_main)
    if(name STREQUAL "compiler")
      # By far the longest, so it is shared among the cores.
      foreach(shard RANGE 3)
        add_test(NAME ${name}_${shard} COMMAND ${name}_test)
        set_tests_properties(${name}_${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
      endforeach()
    elseif(name STREQUAL "device")
      # Here it runs on a stand-in for CUDA. `make test-gpu` gives it other devices.
      target_sources(device_test PRIVATE tests/compiler/harness.cc)
      add_dependencies(device_test cuda_double)
      add_test(NAME device COMMAND device_test)
      set_tests_properties(device PROPERTIES ENVIRONMENT
        "STEPPE_DEVICE=cuda;STEPPE_TEST_SEEDS=2;LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/cuda_double")
    else()
      add_test(NAME ${name} COMMAND ${name}_test)
    endif()
  endif()
  target_sources(${name}_test PRIVATE ${source})
endforeach()

set_source_files_properties(tests/stablehlo/bytecode_test.cc PROPERTIES
  COMPILE_DEFINITIONS STEPPE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/stablehlo/fixtures")
