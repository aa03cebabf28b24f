# cmake -B build -DCMAKE_PREFIX_PATH=<where Belfry is installed> && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(SmallGan LANGUAGES CXX)

find_package(Belfry 1.0 REQUIRED)

add_executable(small_gan main.cc)
target_link_libraries(small_gan PRIVATE Belfry::belfry)
