# What src/library/ needs: OpenBLAS, and its inner loops once for each instruction set.

# Static, so that it cannot meet the copies in NumPy and SciPy, and without threads, so that it starts no pool.
find_library(STEPPE_OPENBLAS_LIBRARY libopenblas.a PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-serial
             NO_DEFAULT_PATH)
find_library(STEPPE_FORTRAN_LIBRARY NAMES gfortran libgfortran.so.5)
if(NOT STEPPE_OPENBLAS_LIBRARY OR NOT STEPPE_FORTRAN_LIBRARY)
  message(FATAL_ERROR "OpenBLAS and the Fortran runtime are needed (Debian: libopenblas-serial-dev). Elsewhere, pass "
                      "-DSTEPPE_OPENBLAS_LIBRARY=/path/to/libopenblas.a, built with USE_THREAD=0 and DYNAMIC_ARCH=1.")
endif()

target_link_libraries(steppe_library PRIVATE ${STEPPE_OPENBLAS_LIBRARY} ${STEPPE_FORTRAN_LIBRARY})
# src/library/matrix/lapack.cc puts a lock around these.
target_link_options(steppe_library INTERFACE LINKER:--wrap=blas_memory_alloc,--wrap=blas_memory_free)

function(steppe_vector_source name)
  set_source_files_properties(src/library/vector/${name}.cc PROPERTIES COMPILE_OPTIONS "-ffp-contract=fast;${ARGN}")
  set_property(SOURCE src/library/vector/${name}.cc APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
endfunction()
steppe_vector_source(sse2 -msse2)
steppe_vector_source(avx2 -mavx2 -mfma)
steppe_vector_source(avx512 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma)
