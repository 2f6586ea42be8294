//! The functions of `include/solco.h`, which solco's feature `c` defines.

extern crate solco;
