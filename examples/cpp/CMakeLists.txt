# A project of its own: cmake -S . -B build -DCMAKE_PREFIX_PATH=<where Steppe is installed>
cmake_minimum_required(VERSION 3.25)
project(MatrixVector LANGUAGES CXX)

find_package(Steppe 0.1 REQUIRED)
add_executable(matrix_vector matrix_vector.cc)
target_link_libraries(matrix_vector PRIVATE Steppe::steppe)
