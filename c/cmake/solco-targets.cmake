# The two libraries, from the folders `solco_includes` and `solco_libraries`.
add_library(solco::static STATIC IMPORTED)
set_target_properties(solco::static PROPERTIES
  IMPORTED_LOCATION "${solco_libraries}/libsolco_c.a"
  INTERFACE_INCLUDE_DIRECTORIES "${solco_includes}"
  # What Rust's standard library needs.
  INTERFACE_LINK_LIBRARIES "pthread;dl;m;rt;util")

add_library(solco::shared SHARED IMPORTED)
set_target_properties(solco::shared PROPERTIES
  IMPORTED_LOCATION "${solco_libraries}/libsolco_c.so"
  IMPORTED_SONAME libsolco_c.so
  INTERFACE_INCLUDE_DIRECTORIES "${solco_includes}")
