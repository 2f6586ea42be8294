cmake_minimum_required(VERSION 3.16)
project(host LANGUAGES CXX)

find_package(solco REQUIRED)

add_executable(host host.cpp)
target_compile_features(host PRIVATE cxx_std_17)
target_link_libraries(host PRIVATE solco::static ${CMAKE_DL_LIBS})
