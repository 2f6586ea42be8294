# Builds solco's libraries with cargo, and gives the targets solco::static and solco::shared.
cmake_minimum_required(VERSION 3.16)

file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/../Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(solco VERSION ${version} LANGUAGES C)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "solco's CMake build is for Linux, and does not cross-compile")
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(SOLCO_FEATURES "" CACHE STRING "Any of compress, stacks and system, with commas between them")
set(SOLCO_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
find_program(SOLCO_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin")
if(NOT SOLCO_CARGO)
  message(FATAL_ERROR "solco needs cargo: install Rust from https://rustup.rs")
endif()

set(solco_includes "${CMAKE_CURRENT_SOURCE_DIR}/include")
set(solco_libraries "${SOLCO_TARGET_DIR}/release")
set(libraries "${solco_libraries}/libsolco_c.a" "${solco_libraries}/libsolco_c.so")

# It runs in every build, since only cargo knows what has changed. Even a debug build gets optimised
# libraries, so that they do not distort the times. Without a soname, programs would keep the library's path.
add_custom_target(solco_cargo ALL
  COMMAND "${SOLCO_CARGO}" rustc --release --package solco-c "--features=${SOLCO_FEATURES}"
          --target-dir "${SOLCO_TARGET_DIR}" -- -C link-arg=-Wl,-soname,libsolco_c.so
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  BYPRODUCTS ${libraries}
  USES_TERMINAL VERBATIM)

include(cmake/solco-targets.cmake)
foreach(target solco::static solco::shared)
  set_target_properties(${target} PROPERTIES IMPORTED_GLOBAL TRUE)
  add_dependencies(${target} solco_cargo)
endforeach()

# Both packages find their files from their own place, so the prefix may be moved.
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/solco")
configure_package_config_file(cmake/solco-config.cmake.in solco-config.cmake
  INSTALL_DESTINATION "${package}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(solco-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH relative_includes "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/solco.pc.in solco.pc @ONLY)

install(DIRECTORY include/ DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES ${libraries} DESTINATION "${CMAKE_INSTALL_LIBDIR}")
install(FILES cmake/solco-targets.cmake "${CMAKE_CURRENT_BINARY_DIR}/solco-config.cmake"
              "${CMAKE_CURRENT_BINARY_DIR}/solco-config-version.cmake" DESTINATION "${package}")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/solco.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
